"""wgnn run on arrays: .npy and .pb files, how they meet the inputs, and labels."""

import io

import ml_dtypes
import numpy as np
import pytest
from onnx import numpy_helper
from PIL import Image
from small_models import LFS_POINTER, difference, echo

A = np.arange(6, dtype=np.float32).reshape(2, 3)


def npy(array, version=None):
    file = io.BytesIO()
    np.lib.format.write_array(file, array, version)
    return file.getvalue()


def write(path, content):
    path.write_bytes(content if isinstance(content, bytes) else npy(content))
    return path


def test_inputs_by_name_and_in_order(run, tmp_path, backend):
    model = difference(tmp_path / "m.onnx")
    a = write(tmp_path / "lr=0.1.npy", A)
    b = write(tmp_path / "b.pb", numpy_helper.from_array(A * A, "a").SerializeToString())
    for inputs in (["-i", a, b], ["-i", f"b={b}", "-i", a], ["--input", b, f"a={a}"]):
        np.testing.assert_array_equal(run(model, *inputs, "--backend", backend)[0], A - A * A)


def test_every_form_of_npy(run, tmp_path):
    cube = np.random.default_rng(0).standard_normal((2, 3, 5)).astype(np.float32)
    forms = [
        (npy(np.asfortranarray(cube)), cube),
        (npy(cube.astype(">f4")), cube),
        (npy(np.asfortranarray(cube.astype(">f8"))), cube),
        (npy(cube.astype("f8")), cube),
        (npy(np.asfortranarray(cube.astype(">f2")), (3, 0)), cube.astype("f2").astype("f4")),
        (npy(cube, (2, 0)), cube),
        (npy(cube, (3, 0)), cube),
        (npy(A.astype(np.float16)), A),
        (npy(A).replace(b"(2, 3), }  ", b"(2L, 3L), }"), A),
        *((npy(x), x) for x in (np.array(2.5, np.float32), cube[:, :0], cube.astype(np.float16), cube > 0)),
        *((npy(A.astype(t)), A.astype(t.strip(">"))) for t in ("u1", ">i4", ">i8")),
    ]
    model = echo(tmp_path / "m.onnx", [want.shape for _, want in forms], [want.dtype for _, want in forms])
    outputs = run(model, "-i", *(write(tmp_path / f"{i}.npy", content) for i, (content, _) in enumerate(forms)))
    for got, (_, want) in zip(outputs, forms, strict=True):
        np.testing.assert_array_equal(got, want, strict=True)


def test_bfloat16_is_a_float_like_the_others(run, tmp_path):
    model = echo(tmp_path / "m.onnx", [A.shape, (1, 3, 1, 1)], [ml_dtypes.bfloat16] * 2)
    values = (A + 1) / 3
    Image.new("RGB", (1, 1), (255, 51, 0)).save(tmp_path / "photo.png")
    outputs = run(model, "-i", write(tmp_path / "a.npy", values), tmp_path / "photo.png")
    for got, want in zip(outputs, (values, np.reshape([1, 0.2, 0], (1, 3, 1, 1))), strict=True):
        np.testing.assert_array_equal(got, want.astype(ml_dtypes.bfloat16).astype(np.float32), strict=True)


BAD_FILES = {
    "is empty": b"",
    "not a .npy, .pb, PNG or JPEG": b"1,2,3\n",
    "it is a Git LFS pointer": LFS_POINTER,
    "it is an HTML page": b"\n<!doctype html>",
    "it is a zip archive, such as a .npz": b"PK\3\4" + npy(A),
    "truncated in its header": npy(A)[:40],
    "23 bytes are too few for float32 2x3": npy(A)[:-1],
    "too few for float32 4611686018427387904x4": npy(A).replace(b"2, 3), }" + b" " * 18, b"4611686018427387904, 4), }"),
    "damaged shape": npy(A).replace(b"(2, 3)", b"(-2,3)"),
    "version 9": npy(A).replace(b"NUMPY\x01", b"NUMPY\x09"),
    "'<c8'": npy(A.astype(np.complex64)),
    "plain numbers": npy(np.zeros(2, [("x", "f4")])),
    "more than 8 dimensions": npy(np.zeros((1,) * 9, np.float32)),
    "too large for float32": npy(A.astype(np.float64) * 1e300),
    "int32": npy(A.astype(np.int32)),
    "input 'x0' has the shape": npy(A[None]),
}


@pytest.mark.parametrize("cause", BAD_FILES)
def test_bad_arrays(refused, tmp_path, cause):
    model = echo(tmp_path / "m.onnx", [A.shape])
    assert cause in refused("run", model, "-i", write(tmp_path / "x.npy", BAD_FILES[cause]))


def test_inputs_and_folders_that_do_not_fit(refused, tmp_path):
    model, a = difference(tmp_path / "m.onnx"), write(tmp_path / "a.npy", A)
    assert "'b'" in refused("run", model, "-i", a)
    assert "too many inputs" in refused("run", model, "-i", a, a, a)
    assert "'a' is given twice" in refused("run", model, "-i", f"a={a}", f"a={a}")
    assert "no input 'c'; it takes 'a', 'b'" in refused("run", model, "-i", f"c={a}")
    assert "cannot open 'gone.npy'" in refused("run", model, "-i", "gone.npy")
    assert "cannot make the folder" in refused("run", model, "-i", a, a, "-o", a)
    assert a.read_bytes() == npy(A)


@pytest.mark.parametrize(
    ("text", "scores"),
    [
        ("cat\n\nchâteau\n", np.log([[1.0, 2.0, 7.0]]) - 5),
        ("\ufeffcat\r\n\r\nchâteau\r\n\r\n", np.array([0.1, 0.2, 0.7]).reshape(1, 3, 1, 1)),
        ("0,cat\n\n2: château", np.log([1.0, 2.0, 7.0]) + 500),
    ],
)
def test_labels(cli, tmp_path, text, scores):
    model, x = echo(tmp_path / "m.onnx", [scores.shape]), write(tmp_path / "x.npy", scores)
    lines = cli("run", model, "-i", x, "--labels", write(tmp_path / "l.txt", text.encode())).stdout.splitlines()
    assert [line.split() for line in lines[:3]] == [["70.0%", "2", "château"], ["20.0%", "1"], ["10.0%", "0", "cat"]]


NAMES = "cat\nchâteau – œuf\n猫 🐈\n"  # noqa: RUF001
LABEL_FILES = {
    "a mark and CRLF": NAMES.replace("\n", "\r\n").encode("utf-8-sig"),
    **{
        f"numbered as {form}": "".join(form.format(*row) + "\n" for row in enumerate(NAMES.splitlines())).encode()
        for form in ("{};{}", "{}\t{}", '{},"{}"', '"{}","{}"')
    },
    "a table in another order": "index,name,\n2.0,{2},\n,,\n0.0,{0},\n\n1.0,{1},\n".format(
        *NAMES.splitlines()
    ).encode(),
    "old Mac": NAMES.replace("\n", "\r").encode(),
    "converted twice": NAMES.replace("\n", "\r\r\n").encode(),
    "padded": (" " + NAMES.replace("\n", " \xa0\t\n") + "  \n\x1a").encode(),
}


@pytest.mark.parametrize("form", LABEL_FILES)
def test_labels_as_editors_save_them(cli, tmp_path, form):
    model, x = echo(tmp_path / "m.onnx", [[3]]), write(tmp_path / "x.npy", np.float32([0.7, 0.2, 0.1]))
    done = cli("run", model, "-i", x, "--labels", write(tmp_path / "l.txt", LABEL_FILES[form]))
    assert [line[14:] for line in done.stdout.splitlines()[:3]] == NAMES.splitlines()


@pytest.mark.parametrize(("encoding", "line"), [("UTF-16", 1), ("UTF-16BE", 1), ("UTF-32", 1), ("WINDOWS-1252", 2)])
def test_another_encoding_has_to_be_named(cli, refused, tmp_path, encoding, line):
    names = ["cat", "château", "œuf €"]
    model, x = echo(tmp_path / "m.onnx", [[3]]), write(tmp_path / "x.npy", np.float32([0.7, 0.2, 0.1]))
    command = ["run", model, "-i", x, "--labels", write(tmp_path / "l.txt", "\r\n".join(names).encode(encoding))]
    said = refused(*command)
    assert f"line {line}: " in said and "is not UTF-8 text" in said and "--encoding" in said
    assert [row[14:] for row in cli(*command, "--encoding", encoding).stdout.splitlines()[:3]] == names
    assert "no encoding 'runes'" in refused(*command, "--encoding", "runes")


def test_labels_are_not_taken_for_another_kind_of_file(cli, tmp_path):
    model, x = echo(tmp_path / "m.onnx", [[2]]), write(tmp_path / "x.npy", np.float32([0.1, 0.9]))
    labels = write(tmp_path / "l.txt", b"<pad>".ljust(255) + b"\nmustard\n")  # Where a tar archive says "ustar".
    assert cli("run", model, "-i", x, "--labels", labels).stdout.splitlines()[0].endswith("mustard")


def test_a_pointer_in_place_of_a_tensor_or_of_labels(refused, tmp_path):
    model, pointer = echo(tmp_path / "m.onnx", [[3]]), write(tmp_path / "x.pb", LFS_POINTER)
    assert "x.pb: not an ONNX tensor: it is a Git LFS pointer" in refused("run", model, "-i", pointer)
    assert "x.pb' is a Git LFS pointer" in refused("run", model, "--labels", pointer)


def test_labels_that_cannot_be_right(refused, tmp_path):
    model, labels = echo(tmp_path / "m.onnx", [["n"]]), write(tmp_path / "l.txt", b"a\nb\n")
    for scores, cause in (([1, 2, 3], "2 labels, but the model's output has 3 classes"), ([1, np.nan], "NaN")):
        assert cause in refused("run", model, "-i", write(tmp_path / "x.npy", np.float32(scores)), "--labels", labels)
