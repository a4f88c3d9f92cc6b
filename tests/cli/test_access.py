"""Keys, hosts and origins."""

import json

import pytest
from harness import MODEL, Server, failure_message


@pytest.fixture(scope="module")
def guarded(tmp_path_factory):
    key_file = tmp_path_factory.mktemp("key") / "key"
    key_file.write_text("\ufeffsesame\r\n")
    allowed = ("--allow-host", "host.docker.internal", "--allow-origin", "https://Chat.example.com/")
    with Server("--api-key-file", key_file, *allowed) as running:
        yield running
        assert "sesame" not in running.stop()


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        *[({"Authorization": value}, 200) for value in ("Bearer sesame", "bearer  sesame")],
        *[({"Authorization": value}, 401) for value in ("sesame", "Bearer", "Bearer sesam", "Bearer sesamesesame")],
        ({"x-api-key": "sesame", "Authorization": "Bearer another"}, 200),
        ({"x-api-key": ""}, 401),
        ({}, 401),
    ],
    ids=str,
)
def test_only_the_key_opens_the_server(guarded, headers, status):
    assert guarded.request("GET", "/v1/models", headers=headers).status == status


def test_only_health_needs_no_key_and_each_api_refuses_in_its_own_shape(guarded):
    assert [guarded.request("GET", path).status for path in ("/health", "/metrics", "/nothing")] == [200, 401, 401]
    assert json.load(guarded.request("POST", "/v1/responses", "{}"))["error"]["code"] == "invalid_api_key"
    assert json.load(guarded.request("POST", "/v1/messages", "{}"))["error"]["type"] == "authentication_error"


def test_listed_hosts_and_origins_are_let_in(guarded):
    def answer(method="GET", **headers):
        response = guarded.request(method, "/v1/models" if method == "OPTIONS" else "/health", headers=headers)
        return response.status, response.getheader("Access-Control-Allow-Origin")

    assert answer(Host="host.docker.internal:8080") == (200, None)
    assert answer(Origin="https://chat.example.com") == (200, "https://chat.example.com")
    assert answer("OPTIONS", Origin="https://chat.example.com") == (200, "https://chat.example.com")
    assert answer("OPTIONS", Origin="http://chat.example.com") == (403, None)
    assert answer(Host="example.com", Origin="http://example.com") == (403, None)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (("--host", "0.0.0.0"), "needs --api-key"),
        (("--host", "::"), "needs --api-key"),
        (("--host", "0.0.0.0", "--api-key", " "), "not empty"),
        (("--host", "my-pc"), "must be an IP address"),
    ],
    ids=str,
)
def test_the_server_does_not_start_open_by_accident(flags, message):
    assert message in failure_message("serve", MODEL, "--port", 0, *flags, status=2)
