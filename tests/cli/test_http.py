"""The server's protocol, limits and life cycle."""

import http.client
import json
import re
import signal
import time

import pytest
from harness import MODEL, ON_CPU, PATIENCE_S, Server, failure_message, not_under_wine, stream_events

HEALTH = b"GET /health HTTP/1.1\r\nHost: localhost\r\n\r\n"
POST = b"POST /v1/completions HTTP/1.1\r\nHost: localhost\r\n"


def read_response(connection):
    response = http.client.HTTPResponse(connection)
    response.begin()
    return response.status, json.load(response)


def read_to_end(connection):
    return b"".join(iter(lambda: connection.recv(65536), b""))


def eventually(condition):
    deadline = time.monotonic() + PATIENCE_S
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def reply_lengths(log):
    return [int(count) for count in re.findall(r"^reply: (\d+) tokens", log, re.MULTILINE)]


def test_routes_and_methods(server):
    assert json.load(server.request("GET", "/health?probe=1")) == {"status": "ok"}
    assert server.request("HEAD", "/health").status == 200
    assert server.request("GET", "/nothing").status == 404
    wrong_method = server.request("GET", "/v1/completions")
    assert (wrong_method.status, wrong_method.getheader("Allow")) == (405, "POST")


def test_a_taken_port_fails_before_the_model_is_opened(server):
    message = failure_message("serve", MODEL.with_name("absent.gguf"), *ON_CPU, "--port", server.port)
    assert f"127.0.0.1:{server.port}" in message
    assert "--port" in message


@pytest.mark.parametrize(
    ("header", "value", "status"),
    [
        *[("Host", host, 200) for host in ("localhost", "LocalHost:9", "[::1]:8080", "[::1]")],
        *[("Host", host, 403) for host in ("example.com", "localhost.example.com", "127.0.0.1.example.com:80", "")],
        *[("Origin", origin, 200) for origin in ("http://localhost:3000", "https://127.0.0.1")],
        *[("Origin", origin, 403) for origin in ("null", "https://example.com", "http://localhost:1@example.com")],
    ],
)
def test_foreign_hosts_and_origins_are_refused(server, header, value, status):
    assert server.request("GET", "/health", headers={header: value}).status == status


def test_one_connection_carries_streams_errors_and_chunked_bodies(server):
    connection = server.connect()
    body = json.dumps({"prompt": "Hello", "max_tokens": 2, "stream": True}).encode()
    connection.connect()
    opened = connection.sock
    for payload, status in [(body, 200), (b"{", 400), (iter([body[:9], body[9:]]), 200)]:
        connection.request("POST", "/v1/completions", payload)
        response = connection.getresponse()
        assert (response.status, bool(response.read()), connection.sock) == (status, True, opened)
    connection.close()


def test_pipelined_and_old_requests_are_answered(server):
    body = b'{"prompt": "Hello", "max_tokens": 1, "stream": true}'
    with server.raw_socket() as connection:
        connection.sendall(
            HEALTH + b"POST /v1/completions HTTP/1.0\r\nContent-Length: %d\r\n\r\n%s" % (len(body), body)
        )
        answers = read_to_end(connection)
    assert answers.count(b"HTTP/1.1 200 OK") == 2
    assert answers.endswith(b"data: [DONE]\n\n")


def test_a_client_that_waits_for_leave_to_send_gets_it(server):
    with server.raw_socket() as connection:
        connection.sendall(POST + b"Expect: 100-continue\r\nContent-Length: 2\r\n\r\n")
        assert connection.recv(100) == b"HTTP/1.1 100 Continue\r\n\r\n"
        connection.sendall(b"{}")
        assert read_response(connection)[1]["error"]["param"] == "prompt"


@pytest.mark.parametrize(
    ("sent", "status"),
    [
        pytest.param(b"\x16\x03\x01 not HTTP\r\n\r\n", 400, id="another protocol"),
        pytest.param(POST + b"Content-Length: -1\r\n\r\n", 400, id="negative length"),
        pytest.param(POST + b"Content-Length: %d\r\n\r\n" % (2**26 + 1) + b" " * 2**20, 413, id="long body"),
        pytest.param(POST + b"Transfer-Encoding: chunked\r\n\r\n4000001\r\n", 413, id="long chunk"),
        pytest.param(POST + b"Transfer-Encoding: chunked\r\n\r\n" + b"0" * 200_000, 431, id="endless chunk line"),
        pytest.param(POST + b"Cookie: " + b"a" * 70_000 + b"\r\n\r\n", 431, id="long header"),
    ],
)
def test_a_request_beyond_the_protocol_or_its_limits_is_refused(server, sent, status):
    with server.raw_socket() as connection:
        connection.sendall(sent)
        assert read_response(connection)[0] == status
    assert server.request("GET", "/health").status == 200


def test_a_body_of_exactly_the_limit_is_read(server):
    body = b'{"prompt": "Hello", "max_tokens": 1}'.ljust(64 * 2**20)
    assert server.request("POST", "/v1/completions", body).status == 200


def test_idle_and_unfinished_requests_time_out():
    with Server("--idle-seconds", 0.5) as server, server.raw_socket() as silent, server.raw_socket() as unfinished:
        unfinished.sendall(POST + b"Content-Length: 100\r\n\r\n{")
        assert read_response(unfinished)[0] == 408
        assert read_to_end(silent) == b""


def test_a_connection_over_the_limit_is_refused_until_another_closes():
    with Server("--max-connections", 1) as server:
        with server.raw_socket():
            assert json.load(server.request("GET", "/health"))["error"]["code"] == "too_many_connections"
        eventually(lambda: server.request("GET", "/health").status == 200)


def test_a_waiting_stream_is_kept_alive_and_a_disconnect_cancels():
    with Server("--parallel", 1, "--max-queue", 1, "--keep-alive-seconds", 0.001, "--stats") as server:
        running = server.occupy()
        waiting = server.post(stream=True, max_tokens=7)
        refused = server.post()
        assert (refused.status, refused.getheader("Retry-After")) == (429, "1")
        assert waiting.readline() == b": keep-alive\n"
        assert server.request("GET", "/health").status == 200
        running.close()
        assert stream_events(waiting)[-1]["choices"][0]["finish_reason"] == "length"
        cancelled, answered = reply_lengths(server.stop())
        assert cancelled < 4000
        assert answered == 7


def test_a_long_reply_that_is_not_streamed_is_kept_alive_and_a_disconnect_cancels():
    with Server("--keep-alive-seconds", 0.005, "--stats") as server:
        with server.post(max_tokens=None) as response:
            assert (response.status, response.read(2)) == (200, b"\n\n")
        (length,) = reply_lengths(server.stop())
        assert length < 4000


def test_sigterm_finishes_the_open_requests_and_no_prompt_is_logged():
    with Server("--max-context", 600, "--stats") as server, server.raw_socket() as idle:
        running = server.occupy()
        waiting = server.post(prompt="a secret", stream=True)
        assert server.post(prompt="a secret", top_p=7).status == 400
        log = server.stop()
        for response in (running, waiting):
            assert stream_events(response)[-1]["choices"][0]["finish_reason"] == "length"
        assert read_to_end(idle) == b""
        assert "secret" not in log


@not_under_wine("SIGTERM")
def test_a_second_signal_stops_the_server_at_once():
    with Server() as server, server.occupy():
        server.process.terminate()
        eventually(lambda: "second signal" in server.log[-1])
        server.process.terminate()
        assert server.wait() == -signal.SIGTERM
