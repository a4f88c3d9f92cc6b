"""The HAProxy configuration of docs/server.md, over two servers."""

import contextlib
import re
import shutil
import socket
import subprocess

import openai
import pytest
from agent_script import NOT_THINKING, TEMPLATE
from harness import ROOT, Server
from scripted_model import write_scripted_model

HAPROXY = shutil.which("haproxy") or shutil.which("haproxy", path="/usr/sbin")
CONVERSATIONS = 10


@contextlib.contextmanager
def proxy_before(servers, folder):
    configuration = re.search(r"```haproxy\n(.*?)```", (ROOT / "docs" / "server.md").read_text(), re.DOTALL)[1]
    with socket.create_server(("127.0.0.1", 0)) as listener:
        configuration = configuration.replace("127.0.0.1:8000", f"fd@{listener.fileno()}")
        for number, server in enumerate(servers, 1):
            configuration = configuration.replace(f"192.0.2.{number}:8080", f"127.0.0.1:{server.port}")
        assert "192.0.2." not in configuration
        (folder / "haproxy.cfg").write_text(configuration)
        with subprocess.Popen(
            [HAPROXY, "-n", "64", "-f", folder / "haproxy.cfg"], pass_fds=[listener.fileno()]
        ) as proxy:
            try:
                yield f"http://127.0.0.1:{listener.getsockname()[1]}/v1"
            finally:
                proxy.kill()


@pytest.mark.skipif(HAPROXY is None, reason="haproxy is not installed")
def test_follow_ups_find_their_cache_and_a_server_that_stops_is_replaced(tmp_path):
    model = write_scripted_model(tmp_path / "model.gguf", {NOT_THINKING: "Yes."}, TEMPLATE)
    flags = ("--precision", "f32", "--effort", "off", "--conversation-cache-slots", 32)
    flags += ("--conversation-cache-min-free-mib", 0)
    histories = [[{"role": "system", "content": "Be brief."}] for _ in range(CONVERSATIONS)]
    totals = [0] * CONVERSATIONS

    def take_turns(client):
        """How many conversations found all of their history cached."""
        found = 0
        for number, history in enumerate(histories):
            history.append({"role": "user", "content": f"Is {number} a number?"})
            reply = client.chat.completions.create(model="any", messages=history)
            assert reply.choices[0].message.content == "Yes."
            history.append(reply.choices[0].message.to_dict())
            found += reply.usage.prompt_tokens_details.cached_tokens >= totals[number] - 1
            totals[number] = reply.usage.total_tokens
        return found

    with (
        Server(*flags, model=model) as one,
        Server(*flags, model=model) as two,
        proxy_before([one, two], tmp_path) as url,
        openai.OpenAI(base_url=url, api_key="none", max_retries=0, timeout=60) as client,
    ):
        take_turns(client)
        on_two = two.metrics()["strata_requests_total"]
        assert 0 < on_two < CONVERSATIONS
        assert take_turns(client) == CONVERSATIONS
        one.stop()
        assert take_turns(client) == on_two
        assert take_turns(client) == CONVERSATIONS
