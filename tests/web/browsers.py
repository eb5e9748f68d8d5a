"""Headless browsers on a page from loopback, which asks for scripts and posts their results, so needs no driver."""

import base64
import json
import os
import queue
import subprocess
import threading
from contextlib import suppress
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import unquote, urlsplit

import numpy as np

import web_tools
from setup_deps import PREFIX

HERE = Path(__file__).resolve().parent
BUILT = Path(os.environ.get("WGNN_CLI", HERE.parents[1] / "build/wgnn")).parent / "web"


class Handler(SimpleHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def translate_path(self, path):
        _, mount, *rest = unquote(urlsplit(path).path).split("/")
        return str(self.server.mounts.get(mount, HERE / "nothing").joinpath(*rest))

    def reply(self, body, kind="text/html", length=None):
        self.send_response(200)
        self.send_header("Content-Type", kind)
        self.send_header("Content-Length", length or len(body))
        self.end_headers()
        self.wfile.write(body)

    def do_GET(self):
        self.server.requests.append(self.path)
        if self.path == "/":
            self.reply(b'<!doctype html><script type="module" src="/tests/page.js"></script>')
        elif self.path == "/job":
            self.reply(self.server.jobs.get())
        elif self.path == "/cut-short.onnx":
            self.reply(b"\x08" * 1000, "application/octet-stream", 5000)
        else:
            super().do_GET()

    def do_POST(self):
        self.server.results.put(self.rfile.read(int(self.headers["Content-Length"])))
        self.reply(b"")


def encode(value):
    array = np.asarray(value)
    return {"type": array.dtype.name, "dims": array.shape, "base64": base64.b64encode(array.tobytes()).decode()}


def decode(value):
    if "base64" not in value:
        return value
    return np.frombuffer(base64.b64decode(value["base64"]), value["type"]).reshape(value["dims"])


def chromium(profile):
    flags = [
        "--headless=new",
        "--no-sandbox",
        "--enable-unsafe-webgpu",
        "--disable-gpu-watchdog",
        "--no-first-run",
        "--enable-logging=stderr",
    ]
    flags += [
        "--disable-background-networking",
        "--disable-component-update",
        "--disable-dev-shm-usage",
        "--js-flags=--expose-gc",
    ]
    return [
        web_tools.chromium(),
        *flags,
        "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
        f"--user-data-dir={profile}",
    ], {}


def firefox(profile):
    """It runs on the pinned lavapipe, which needs a newer C++ runtime than the system's."""
    preferences = {"dom.webgpu.enabled": True, "gfx.webgpu.ignore-blocklist": True, "network.dns.disabled": True}
    (profile / "user.js").write_text("".join(f"user_pref({json.dumps(row)[1:-1]});\n" for row in preferences.items()))
    environment = {
        "VK_DRIVER_FILES": str(next(PREFIX.glob("share/vulkan/icd.d/lvp*.json"))),
        "LD_PRELOAD": f"{PREFIX}/lib/libstdc++.so.6:{PREFIX}/lib/libvulkan.so.1",
        "HOME": str(profile),
    }
    return [web_tools.firefox(), "--headless", "--no-remote", "--profile", profile], environment


class Browser:
    def __init__(self, name, profile):
        self.name = name
        self.server = server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        server.mounts = {"tests": HERE, "package": BUILT / "package", "demo": BUILT / "demo"}
        server.jobs, server.results, server.requests = queue.Queue(), queue.Queue(), []
        server.handle_error = lambda *_: None  # A page may hang up.
        threading.Thread(target=server.serve_forever, daemon=True).start()
        command, environment = {"chromium": chromium, "firefox": firefox}[name](profile)
        self.log = profile / "log.txt"
        with self.log.open("w") as log:
            self.process = subprocess.Popen(
                [*command, f"http://127.0.0.1:{server.server_port}/"],
                env=os.environ | environment,
                stdout=log,
                stderr=log,
            )
        self.hung = False

    def close(self):
        self.process.kill()  # Its other processes follow.
        self.process.wait()
        self.server.shutdown()

    def url(self, path):
        """Serves the folder of a file."""
        mount = f"files{len(self.server.mounts)}"
        self.server.mounts[mount] = path.parent
        return f"/{mount}/{path.name}"

    def answer(self, seconds):
        for _ in range(seconds):
            with suppress(queue.Empty):
                return self.server.results.get(timeout=1)
            if self.process.poll() is not None:
                break
        self.hung = True
        raise AssertionError(f"{self.name} did not answer:\n{self.log.read_text(errors='replace')[-2000:]}")

    def run(self, script, seconds=120, **given):
        """Runs the body of an async function in the page. Arrays cross as tensors, and paths as URLs."""
        assert not self.hung, "the browser stopped answering in an earlier test"
        job = {"script": script, "given": given}
        self.server.jobs.put(
            json.dumps(job, default=lambda v: self.url(v) if isinstance(v, Path) else encode(v)).encode()
        )
        result = json.loads(self.answer(seconds), object_hook=decode)
        assert not result["complaints"], "\n".join(result["complaints"])
        return result.get("value")

    def reload(self):
        self.run(None)
        self.server.requests.clear()
