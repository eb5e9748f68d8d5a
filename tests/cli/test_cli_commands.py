"""Usage, exit statuses, and the commands devices, info and bench."""

import json

import numpy as np
import pytest
from onnx import helper, numpy_helper
from small_models import difference, port, save


@pytest.mark.parametrize("command", ["devices", "info", "run", "test", "bench", "check", "tune", "sheaf"])
def test_help(cli, command):
    assert f"\n  {command} " in cli("--help").stdout
    assert cli(command, "--help").stdout.startswith(f"usage: wgnn {command}")


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("fly", "no command 'fly'"),
        ("info", "needs MODEL"),
        ("info a b", "unexpected argument 'b'"),
        ("test", "needs CASE_DIR"),
        ("run m --fast", "no option '--fast'"),
        ("run m -x", "no option '-x'"),
        ("test --keep-f32 a b", "needs CASE_DIR"),
        ("run m -o", "--output needs a value"),
        ("run m --precision f64", "expected f32|f16"),
        ("run m --backend=metal", "expected vulkan|webgpu"),
        ("run m --top 0", "--top is '0'"),
        ("run m --crop 3x", "--crop is '3x'"),
        ("run m --mean 1,2", "--mean is '1,2'"),
        ("run m --mean 1,2,3,4", "--mean is '1,2,3,4'"),
        ("run m --std 1,0,1", "other than 0"),
        ("run m --scale 1/0", "--scale is '1/0'"),
        ("test c --rtol nan", "--rtol is 'nan'"),
        ("bench m --json=yes", "expected no value"),
    ],
)
def test_wrong_usage(refused, arguments, cause):
    assert cause in refused(*arguments.split(), status=2)


@pytest.mark.parametrize(
    "arguments",
    [
        "M -i A B -o O",
        "-o O -i A B M",
        "-i A B --output=O M",
        "-i A M --input B -oO",
        "--keep-f32 * * M -i A B -o O",
        "-o O -i A B -- M",
    ],
)
def test_a_list_of_values_leaves_the_operand(cli, tmp_path, arguments):
    np.save(tmp_path / "a.npy", np.full((2, 3), 5, np.float32))
    np.save(tmp_path / "b.npy", np.full((2, 3), 3, np.float32))
    paths = {"M": difference(tmp_path / "m.onnx", [2, 3]), "A": tmp_path / "a.npy", "B": tmp_path / "b.npy"}
    words = [str(paths.get(word, word.replace("O", str(tmp_path)))) for word in arguments.split()]
    cli("run", *words)
    np.testing.assert_array_equal(np.load(tmp_path / "output_0.npy"), np.full((2, 3), 2))


def test_devices(cli, backend):
    assert f"{backend} 0: " in cli("devices").stdout
    listed = cli("devices", "--backend", backend).stdout
    assert {line.split()[0] for line in listed.splitlines() if not line.startswith(" ")} == {backend}


def test_no_driver_and_no_such_adapter(refused, tmp_path, backend):
    model = difference(tmp_path / "m.onnx")
    nothing = {"VK_DRIVER_FILES": str(tmp_path / "none.json"), "VK_ICD_FILENAMES": str(tmp_path / "none.json")}
    assert "driver" in refused("bench", model, "--backend", backend, env=nothing)
    assert "abacus" in refused("bench", model, "--backend", backend, "--device", "abacus")


def test_info_needs_no_gpu_and_lists_every_unsupported_operator(cli, refused, tmp_path):
    steps = [("Relu", "x", "r"), ("Frobnicate", "r", "f"), ("Twiddle", "f", "y")]
    nodes = [helper.make_node(operator, [source], [result]) for operator, source, result in steps]
    model = save(tmp_path / "m.onnx", nodes, [port("x", ["batch", 3, None])], [port("y", None)], author="someone")
    text = cli("info", model, env={"VK_DRIVER_FILES": "/none"}).stdout
    assert "x  float32 [batch, 3, ?]" in text
    assert "author: someone" in text
    unsupported = text.split("unsupported:\n")[1]
    assert "Frobnicate" in unsupported and "Twiddle" in unsupported and "Relu" not in unsupported
    assert "Frobnicate" in refused("run", model)


@pytest.mark.parametrize("command", ["info", "run"])
def test_bad_model_files(refused, tmp_path, command):
    whole = difference(tmp_path / "m.onnx").read_bytes()
    for name, content in {"cut.onnx": whole[: len(whole) // 2], "text.onnx": b"hello\n", "gone.onnx": None}.items():
        if content:
            (tmp_path / name).write_bytes(content)
        assert name in refused(command, tmp_path / name)


@pytest.mark.optional_features
def test_bench_json_and_profile(cli, tmp_path, backend):
    weight = numpy_helper.from_array(np.ones((32, 16), np.float32), "w")
    node = helper.make_node("MatMul", ["x", "w"], ["y"], "product")
    model = save(tmp_path / "m.onnx", [node], [port("x", ["n", 32])], [port("y", ["n", 16])], [weight])
    arguments = ["bench", model, "--backend", backend, "--shape", "x=64x32", "--profile"]
    done = cli(*arguments, "--json", "--peak-tflops", "1e-3", "--peak-gbps", "1000")
    report = json.loads(done.stdout)
    assert (report["backend"], report["inputs"]) == (backend, {"x": "64x32"})
    assert min(report["resident_ms"], report["host_ms"]) > 0
    assert 0 < report["device_open_ms"] <= report["model_loaded_ms"] <= report["first_result_ms"]
    assert report["gpu_held_bytes"] >= report["gpu_bytes"] >= 4 * (64 * 32 + 32 * 16 + 64 * 16)
    assert report["dispatches"] == len(report["profile"])
    product = max(report["profile"], key=lambda row: row["flops"])
    assert product["flops"] == 2 * 64 * 32 * 16
    assert product["floor_ms"] == pytest.approx(product["flops"] / 1e9 * 1e3)
    assert ("software adapter" in done.stderr) == ("llvmpipe" in report["device"])
    assert product["kernel"] in cli(*arguments).stdout


def test_bench_asks_for_sizes_that_it_cannot_guess(refused, tmp_path):
    model = difference(tmp_path / "m.onnx", ["n", "width"])
    assert "--shape" in refused("bench", model)
    assert "no input 'c'; it takes 'a', 'b'" in refused("bench", model, "--shape", "c=1x2")
    assert "--shape is 'a=2xx3'" in refused("bench", model, "--shape", "a=2xx3", status=2)
    assert "memory" in refused("bench", model, "--shape", "a=99999999999x99999999999")
