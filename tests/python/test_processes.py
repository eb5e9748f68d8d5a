"""Threads, forks and the end of the interpreter."""

import os
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from small_models import difference

import wgnn

A = np.arange(6, dtype=np.float32).reshape(2, 3)
START = """
import itertools, os, signal, sys, threading
import numpy as np, wgnn
a = np.ones((2, 3), np.float32)
feed = {"a": 3 * a, "b": a}
"""


@pytest.fixture
def python(backend, tmp_path):
    def run(code):
        command = [sys.executable, "-Wignore", "-c", START + code, difference(tmp_path / "m.onnx")]
        done = subprocess.run(command, env=os.environ | {"WGNN_BACKEND": backend}, capture_output=True, timeout=300)
        assert done.returncode == 0 and b"Traceback" not in done.stderr, done.stderr.decode()
        return done.stdout.decode().splitlines()

    return run


def child_exits(test):
    """For a test in which a child that was forked after the driver started calls exit."""
    test = pytest.mark.unsanitized("the child may inherit the sanitizer's allocator with a lock held")(test)
    reason = "at exit the validation layer joins its lost thread"
    return pytest.mark.skipif("VK_INSTANCE_LAYERS" in os.environ, reason=reason)(test)


def test_threads_share_a_session_and_the_default_device(default, tmp_path):
    session = wgnn.InferenceSession(difference(tmp_path / "m.onnx"))

    def work(i):
        a = np.full((1 + i % 3, 3), i, np.float32)
        return wgnn.functional.relu(session.run(["y"], {"a": 2 * a, "b": a})[0]).tolist() == a.tolist()

    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(work, range(60)))


def test_a_run_releases_the_gil(default, tmp_path):
    """With switching all but off, this thread can go on before the other ends only if a run lets go of the GIL."""
    session, seen, runs = wgnn.InferenceSession(difference(tmp_path / "m.onnx")), threading.Event(), []

    def work():
        while len(runs) < 5000 and not seen.is_set():
            runs.append(session.run(None, {"a": A, "b": A}))

    interval, thread = sys.getswitchinterval(), threading.Thread(target=work)
    sys.setswitchinterval(1000)
    try:
        thread.start()
        seen.set()
        thread.join()
    finally:
        sys.setswitchinterval(interval)
    assert 0 < len(runs) < 5000


@child_exits
def test_a_child_forked_in_the_middle_of_a_run_gets_errors(python):
    lines = python("""
session, tensor, stop = wgnn.InferenceSession(sys.argv[1]), wgnn.Tensor(a), threading.Event()
model = session.model
model.run(feed)
def work():
    while not stop.is_set():
        session.run(None, feed)
thread = threading.Thread(target=work)
thread.start()
if not os.fork():
    signal.alarm(60)
    old = [lambda: session.run(None, feed), tensor.numpy, lambda: wgnn.functional.relu(tensor), model.device.wait]
    for use in (*old, wgnn.Device, wgnn.adapters, lambda: wgnn.InferenceSession(sys.argv[1])):
        try:
            use()
        except wgnn.Error as error:
            print("forked" in str(error), flush=True)
    for thing in (tensor, model, model.device):
        thing.close()
    sys.exit()
status = os.wait()[1]
stop.set()
thread.join()
print(status, session.run(None, feed)[0].sum())
""")
    assert lines == ["True"] * 7 + ["0 12.0"]


@child_exits
def test_a_child_that_exits_keeps_its_status_and_leaves_its_parent_working(python):
    lines = python("""
import atexit
atexit.register(print, "farewell")
def fork():
    if not os.fork():
        signal.alarm(20)
        sys.exit(3)
    print(os.waitstatus_to_exitcode(os.wait()[1]), flush=True)
wgnn.adapters()
fork()
for _ in range(2):
    with wgnn.Device() as device, wgnn.Model(sys.argv[1], device) as model:
        model.run(feed)
        fork()
        print(model.run(feed)[0].sum(), flush=True)
    fork()
""")
    child = ["farewell", "3"]
    assert lines == child + [*child, "12.0", *child] * 2 + ["farewell"]


def test_the_library_outlasts_dlclose_as_its_exit_handler_does():
    code = """
import _ctypes, ctypes, sys
_ctypes.dlclose(ctypes.CDLL(sys.argv[1])._handle)
sys.exit(sys.argv[1] not in open("/proc/self/maps").read())
"""
    with open("/proc/self/maps") as maps:
        library = next(line.split(maxsplit=5)[5].strip() for line in maps if "/libwgnn.so" in line)
    assert subprocess.run([sys.executable, "-c", code, library]).returncode == 0


def test_a_child_forked_before_any_use_works(python):
    lines = python("""
if not os.fork():
    print(wgnn.InferenceSession(sys.argv[1]).run(None, feed)[0].sum(), flush=True)
    sys.exit()
print(os.wait()[1])
""")
    assert lines == ["12.0", "0"]


def test_objects_are_freed_in_any_order_or_left_to_the_end(python):
    lines = python("""
for order in itertools.permutations(range(3)):
    device = wgnn.Device()
    things = [device, wgnn.Model(sys.argv[1], device), wgnn.Tensor(a, device)]
    y = things[1].run(feed)[0]
    for index in order:
        things[index].close()
    print(y.sum())
cycle = [wgnn.InferenceSession(sys.argv[1]), wgnn.functional.relu(wgnn.Tensor(a))]
cycle += [cycle, cycle[0].run(None, feed)]
""")
    assert lines == ["12.0"] * 6
