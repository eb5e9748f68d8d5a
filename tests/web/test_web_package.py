"""The tarball that `make web` builds."""

import gzip
import re
import shutil
import subprocess
import tarfile

import numpy as np
import onnx
import pytest
from browsers import BUILT
from graphs import Graph, assert_close, oracle
from manual import snippets

import web_tools


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    """An empty folder in which the package has been installed: by npm, or else as npm would."""
    folder, (tarball,) = tmp_path_factory.mktemp("project"), BUILT.glob("wgnn-*.tgz")
    (folder / "package.json").write_text('{"type": "module", "dependencies": {"wgnn": "*"}}')
    if shutil.which("npm"):
        quiet = ["--offline", "--no-audit", "--no-fund", "--no-update-notifier", f"--cache={folder / 'cache'}"]
        subprocess.run(["npm", "install", *quiet, tarball], cwd=folder, check=True)
    else:
        with tarfile.open(tarball) as archive:
            archive.extractall(folder / "node_modules", filter="data")
        (folder / "node_modules/package").rename(folder / "node_modules/wgnn")
    return folder


def test_it_is_under_500_kb_gzipped(project):
    files = [path for path in (project / "node_modules/wgnn").iterdir() if path.suffix in (".js", ".wasm")]
    assert {"index.js", "wgnn.wasm"} <= {path.name for path in files}
    assert sum(len(gzip.compress(path.read_bytes())) for path in files) < 500_000


@pytest.mark.parametrize("manual", ["web/README.md", "docs/web.md"])
def test_the_first_snippet_runs(chromium, project, manual):
    g = Graph()
    x = g.input(np.full((1, 3, 224, 224), 0.5, np.float32))
    model = g.model(g.Flatten(g.GlobalAveragePool(g.conv(x, 3, 4, 3, strides=[4, 4]))))
    onnx.save(model, project / "model.onnx")
    (project / "index.html").write_text(f"""<!doctype html>
        <script>console.log = (data) => parent.postMessage([...data]);
                onerror = (message) => parent.postMessage(message);</script>
        <script type="importmap">{{"imports": {{"wgnn": "./node_modules/wgnn/index.js"}}}}</script>
        <script type="module">{snippets(manual, "js")[0]}</script>""")
    script = """
        document.body.append(Object.assign(document.createElement("iframe"), { src }));
        return (await new Promise((resolve) => onmessage = resolve)).data;"""
    assert_close([np.float32([chromium.run(script, src=project / "index.html")])], oracle(model, g.feeds))


def test_its_declarations_check_a_program(project):
    program = """
        /// <reference lib="dom" />
        import * as ort from "wgnn";
        const session: ort.InferenceSession = await ort.InferenceSession.create("model.onnx", { precision: "f16" });
        const x = new ort.Tensor("float32", new Float32Array(3), [1, 3]), data: Float32Array = x.data;
        const outputs: Record<string, ort.Tensor> = await session.run({ x });
        for await (const token of session.generate([1, 2], { topK: 5 })) token.toFixed();
        new ort.Tensor("int64", new Float32Array(3));"""
    (project / "main.ts").write_text(program)
    done = web_tools.deno("check", "--no-lock", "main.ts", folder=project)
    assert set(re.findall(r"main\.ts:(\d+)", done.stdout)) == {"8"}, done.stdout
