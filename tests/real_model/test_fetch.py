"""scripts/fetch-sample-model, against a hub of its own on loopback."""

import os
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

SCRIPT = Path(__file__).resolve().parents[2] / "scripts/fetch-sample-model"


class Hub(BaseHTTPRequestHandler):
    """Each file holds its own name. The first download of the weights is cut short."""

    def do_GET(self):
        name = Path(self.path).name
        is_cut = name == "model.safetensors" and name not in self.server.asked
        self.server.asked.append(name)
        self.send_response(200)
        self.send_header("Content-Length", str(len(name)))
        self.end_headers()
        self.wfile.write(name.encode()[: 3 if is_cut else None])


def test_a_cut_download_leaves_no_half_file_and_only_it_is_repeated(tmp_path):
    with HTTPServer(("127.0.0.1", 0), Hub) as hub:
        hub.asked = []
        threading.Thread(target=hub.serve_forever, args=[0.02], daemon=True).start()
        endpoint = f"http://127.0.0.1:{hub.server_port}/"
        environment = os.environ | {"HF_ENDPOINT": endpoint, "XDG_CACHE_HOME": str(tmp_path), "no_proxy": "127.0.0.1"}
        first = subprocess.run([SCRIPT], env=environment, capture_output=True, text=True)
        left = {path.name: path.read_text() for path in tmp_path.rglob("*") if path.is_file()}
        second = subprocess.run([SCRIPT], env=environment, capture_output=True, text=True)
        hub.shutdown()

    assert first.returncode == 1
    assert "model.safetensors could not be downloaded" in first.stderr
    assert left == {name: name for name in hub.asked[:4]}
    assert hub.asked[4:] == ["model.safetensors"] * 2
    assert Path(second.stdout.strip(), "model.safetensors").read_text() == "model.safetensors"
