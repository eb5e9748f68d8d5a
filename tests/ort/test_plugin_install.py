"""wgnn.ort.install() and python -m wgnn.ort, each in a process of its own."""

import os
import subprocess
import sys

import pytest
from small_models import difference

import wgnn

PROGRAM = """
import sys
import numpy as np
from onnxruntime import InferenceSession, SessionOptions, get_available_providers
import neighbour

class Derived(InferenceSession):
    pass

def show(session):
    y = session.run(None, {"a": np.float32([[5, 7, 9]]), "b": np.float32([[1, 2, 3]])})[0]
    print(*session.get_providers(), y.tolist())

assert __name__ == "__main__"
print(sys.argv[1:])
options = SessionOptions()
options.add_session_config_entry("session.disable_cpu_ep_fallback", str(int(len(sys.argv) > 1)))
show(Derived(neighbour.MODEL, options))
session = InferenceSession(neighbour.MODEL, providers=["CPUExecutionProvider"], provider_options=[{}])
session.set_providers(["CPUExecutionProvider"])
show(session)
options = SessionOptions()
options.optimized_model_filepath, options.log_severity_level = neighbour.MODEL + ".saved", 3
show(InferenceSession(neighbour.MODEL, options, [p for p in get_available_providers() if "Azure" not in p]))
sys.exit(7)
"""
ON_CPU = "CPUExecutionProvider [[4.0, 5.0, 6.0]]"
ON_WGNN = f"WgnnExecutionProvider {ON_CPU}"


@pytest.fixture
def program(tmp_path):
    (tmp_path / "neighbour.py").write_text(f"MODEL = {str(difference(tmp_path / 'm.onnx'))!r}")
    (tmp_path / "program.py").write_text(PROGRAM)
    return tmp_path / "program.py"


def python(*arguments, status=0, cwd=None, **variables):
    environment = os.environ | {"WGNN_DEVICE": ""} | variables
    command = [sys.executable, *map(str, arguments)]
    done = subprocess.run(command, env=environment, cwd=cwd, capture_output=True, text=True, timeout=300)
    assert done.returncode == status, done.stderr
    return done


def test_an_unchanged_script(program, backend):
    done = python("-m", "wgnn.ort", program, "--adapter", "-m", status=7, WGNN_DEVICE="0", WGNN_BACKEND=backend)
    assert done.stdout.splitlines() == ["['--adapter', '-m']", ON_WGNN, ON_WGNN, ON_CPU]
    assert "wgnn" not in done.stderr


def test_a_module_with_options(program):
    done = python("-m", "wgnn.ort", "--adapter", "0", "-m", "program", "x", status=7, cwd=program.parent)
    assert done.stdout.splitlines()[:2] == ["['x']", ON_WGNN]


@pytest.mark.parametrize("driver", [True, False])
def test_with_no_gpu_it_says_so_once(program, driver):
    if any(adapter.kind != "software" for adapter in wgnn.adapters()):
        pytest.skip("this machine has a GPU")
    variables = {} if driver else {"VK_DRIVER_FILES": str(program.with_name("none.json"))}
    done = python("-m", "wgnn.ort", program, status=7, **variables)
    assert done.stdout.count(ON_CPU) == 3 and "Wgnn" not in done.stdout
    assert done.stderr.count("no GPU") == 1


def test_a_missing_script():
    assert "there is no file 'absent.py'" in python("-m", "wgnn.ort", "absent.py", status=2).stderr


def test_a_tensor_on_the_gpu_outlives_its_session(tmp_path):
    code = """
import sys, numpy as np, onnxruntime, wgnn
wgnn.ort.install(adapter=0)
def subtract(options):
    session = onnxruntime.InferenceSession(sys.argv[1], options)
    binding = session.io_binding()
    binding.bind_cpu_input("a", np.float32([[5, 7, 9]]))
    binding.bind_cpu_input("b", np.float32([[1, 2, 3]]))
    binding.bind_output(session.get_outputs()[0].name, "gpu")
    session.run_with_iobinding(binding)
    return binding.get_outputs()[0]
shared = onnxruntime.SessionOptions()
for options in (None, shared, shared):
    kept = subtract(options)
    print(kept.numpy().tolist())
"""
    spoil_freed_memory = {"GLIBC_TUNABLES": "glibc.malloc.perturb=165:glibc.malloc.tcache_count=0"}
    done = python("-c", code, difference(tmp_path / "m.onnx"), **spoil_freed_memory)
    assert done.stdout.splitlines() == ["[[4.0, 5.0, 6.0]]"] * 3
    assert "use_env_allocators" not in done.stderr


def test_a_run_past_a_limit_is_repeated_on_the_cpu():
    code = """
import numpy as np, onnxruntime, wgnn
from graphs import Graph
wgnn.ort.install(adapter="abacus")
wgnn.ort.install(adapter=0)
g, body = Graph(), Graph(prefix="body")
_, going, total = (body.input(value) for value in (np.int64(0), True, np.float32([0])))
graph = body.graph(body.Identity(going), body.Add(total, 1.0))
y = g.Loop(g.input(np.int64(0), "n"), np.array(True), np.float32([0]), body=graph)
session = onnxruntime.InferenceSession(g.model(y).SerializeToString())
for n in (3, 20000):
    print("=", session.run(None, {"n": np.array(n)})[0][0], session.get_providers()[0])
"""
    helpers = os.path.join(os.path.dirname(__file__), "../models")
    printed = python("-c", f"import sys; sys.path.append({helpers!r})\n{code}").stdout.splitlines()
    assert [line for line in printed if line[0] == "="] == [
        "= 3.0 WgnnExecutionProvider",
        "= 20000.0 CPUExecutionProvider",
    ]
