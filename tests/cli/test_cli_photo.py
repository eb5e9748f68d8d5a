"""wgnn run on photos, against Pillow."""

import itertools
import struct
import zlib

import numpy as np
import pytest
from PIL import Image, ImageOps
from small_models import echo

OPEN_SIZE = [1, 3, "height", "width"]
PICTURE = Image.fromarray(np.random.default_rng(0).integers(0, 256, (45, 70, 3), np.uint8))


def planes(picture):
    return np.asarray(picture.convert("RGB"), np.float32).transpose(2, 0, 1)[None]


def png_bytes(width, height, depth, colour, interlaced, rows):
    """For the kinds that Pillow cannot write."""
    header = struct.pack(">IIBBBBB", width, height, depth, colour, 0, 0, interlaced)
    chunks = [b"IHDR" + header, b"IDAT" + zlib.compress(b"".join(b"\0" + row.tobytes() for row in rows)), b"IEND"]
    framed = (struct.pack(">I", len(chunk) - 4) + chunk + struct.pack(">I", zlib.crc32(chunk)) for chunk in chunks)
    return b"\x89PNG\r\n\x1a\n" + b"".join(framed)


def exif(order, orientation, kind="H"):
    """A width, then the orientation as a short or a long."""
    entries = struct.pack(f"{order}HHII", 0x100, 4, 1, 70)
    entries += struct.pack(f"{order}HHI{kind}", 0x112, 3 if kind == "H" else 4, 1, orientation).ljust(12, b"\0")
    return b"Exif\0\0" + (b"II" if order == "<" else b"MM") + struct.pack(f"{order}HIH", 42, 8, 2) + entries + bytes(4)


@pytest.fixture
def photo(tmp_path):
    PICTURE.save(tmp_path / "photo.png")
    return tmp_path / "photo.png"


def test_every_kind_of_file(run, tmp_path):
    kinds = {f"{mode}.png": (mode, {}) for mode in ("1", "L", "LA", "P", "RGB", "RGBA")}
    kinds |= {"clear.png": ("P", {"transparency": 3}), "four bits.png": ("P", {"bits": 4})}
    kinds |= {f"{mode}.jpg": (mode, {}) for mode in ("L", "RGB", "CMYK")}
    kinds["progressive.jpg"] = ("RGB", {"progressive": True})
    kinds["progressive gray.jpg"] = ("L", {"progressive": True})
    kinds["full chroma.jpg"] = ("RGB", {"subsampling": 0, "restart_marker_rows": 1})
    kinds["no ycc.jpg"] = ("RGB", {"keep_rgb": True})
    for orientation, order in itertools.product(range(1, 9), "<>"):
        for suffix in ("jpg", "png"):
            kinds[f"turned {orientation}{order}.{suffix}"] = ("RGB", {"exif": exif(order, orientation)})
    kinds["long.jpg"] = ("RGB", {"exif": exif(">", 6, "I"), "xmp": b"<x/>"})
    for name, (mode, options) in kinds.items():
        picture = PICTURE.quantize(16) if mode == "P" else PICTURE.convert(mode)
        if mode.endswith("A"):
            picture.putalpha(77)
        picture.save(tmp_path / name, **options)
    passes = [(0, 0, 8, 8), (4, 0, 8, 8), (0, 4, 4, 8), (2, 0, 4, 4), (0, 2, 2, 4), (1, 0, 2, 2), (0, 1, 1, 2)]
    rows = [row for x, y, dx, dy in passes for row in np.asarray(PICTURE)[y::dy, x::dx]]
    (tmp_path / "interlaced.png").write_bytes(png_bytes(*PICTURE.size, 8, 2, 1, rows))
    inks = bytearray((tmp_path / "CMYK.jpg").read_bytes())
    inks[inks.index(b"Adobe") + 11] = 2  # Says that the same samples are YCCK, which Pillow reads but cannot write.
    (tmp_path / "YCCK.jpg").write_bytes(inks)
    files = [tmp_path / name for name in [*kinds, "interlaced.png", "YCCK.jpg"]]
    outputs = run(echo(tmp_path / "m.onnx", [OPEN_SIZE] * len(files)), "--scale", "1", "-i", *files)
    for got, file in zip(outputs, files, strict=True):
        want = planes(ImageOps.exif_transpose(Image.open(file)))
        np.testing.assert_allclose(got, want, atol=file.suffix == ".jpg", rtol=0, err_msg=file.name)


def test_every_depth_of_png_keeps_its_values(run, tmp_path):
    files, wanted = [], []
    # The depth, the colour type and the samples of a pixel.
    for depth, colour, count in [(1, 0, 1), (2, 0, 1), (4, 0, 1), (16, 0, 1), (16, 4, 2), (16, 2, 3), (16, 6, 4)]:
        samples = np.random.default_rng(0).integers(0, 2**depth, (5, 7, count))
        bits = samples[..., None] >> np.arange(depth)[::-1] & 1
        files.append(tmp_path / f"{depth} {colour}.png")
        files[-1].write_bytes(png_bytes(7, 5, depth, colour, 0, np.packbits(bits.reshape(5, -1), axis=1)))
        wanted.append(samples[..., [0, 1, 2] if count > 2 else [0, 0, 0]] / (2**depth - 1))
    outputs = run(echo(tmp_path / "m.onnx", [[5, 7, 3]] * len(files)), "-i", *files)
    np.testing.assert_allclose(outputs, wanted, rtol=1e-6)


@pytest.mark.parametrize("kind", ["GIF", "TIFF", "WebP"])
def test_another_kind_of_picture_is_named(refused, tmp_path, kind):
    PICTURE.save(tmp_path / "photo.jpg", kind)
    assert f"it is a {kind} image" in refused(
        "run", echo(tmp_path / "m.onnx", [OPEN_SIZE]), "-i", tmp_path / "photo.jpg"
    )


@pytest.mark.parametrize("name", ["bilinear", "bicubic"])
def test_resizing_to_the_model_matches_pillow(run, tmp_path, photo, name):
    sizes = [(13, 9), (35, 45), (200, 31), (1, 1), (71, 128)]
    model = echo(tmp_path / "m.onnx", [[1, 3, height, width] for width, height in sizes])
    for got, size in zip(run(model, "--scale=1", "--filter", name, "-i", *[photo] * len(sizes)), sizes, strict=True):
        error = np.abs(got - planes(PICTURE.resize(size, Image.Resampling[name.upper()])))
        assert error.max() <= 1 and error.mean() < 0.05, size  # Pillow's weights are fixed-point, so ties may differ.


def test_resize_crop_order_mean_and_std(run, tmp_path, photo):
    options = "--resize 32 --crop 25x20 --channels bgr --scale 1/128 --mean 0.1,0.2,-0.3 --std 2,3,4"
    got = run(echo(tmp_path / "m.onnx", [OPEN_SIZE]), "-i", photo, *options.split())[0]
    want = planes(PICTURE.resize((49, 32), Image.Resampling.BILINEAR).crop((12, 6, 37, 26)))[:, ::-1] / 128
    want = (want - np.reshape([0.1, 0.2, -0.3], (3, 1, 1))) / np.reshape([2, 3, 4], (3, 1, 1))
    np.testing.assert_allclose(got, want, atol=1.01 / 256, rtol=0)


def test_layout_channels_and_type_follow_the_model(run, tmp_path, photo):
    shapes = [["n", "h", "w", 3], [3, 45, 70], [1, 1, "h", "w"], None]
    model = echo(tmp_path / "m.onnx", shapes, [np.uint8, np.float16, np.float32, np.float32])
    last, unbatched, gray, undeclared = run(model, "-i", *[photo] * 4)
    np.testing.assert_array_equal(last[0], np.asarray(PICTURE), strict=True)
    np.testing.assert_array_equal(unbatched, (planes(PICTURE)[0] / 255).astype(np.float16), strict=True)
    np.testing.assert_allclose(gray[0, 0] * 255, np.asarray(PICTURE.convert("L")), atol=1.001)
    np.testing.assert_allclose(undeclared, planes(PICTURE) / 255, rtol=1e-6)


@pytest.mark.parametrize("name", ["cut.png", "cut.jpg"])
def test_a_truncated_photo_is_refused(refused, tmp_path, name):
    file = tmp_path / name
    PICTURE.save(file)
    file.write_bytes(file.read_bytes()[:-300])
    assert f"{name}': the file is truncated" in refused("run", echo(tmp_path / "m.onnx", [OPEN_SIZE]), "-i", file)


def test_photos_that_do_not_fit(refused, tmp_path, photo):
    model = echo(tmp_path / "m.onnx", [OPEN_SIZE, [1, 10]])
    assert "cannot crop 50x50 from a picture of 70x45" in refused("run", model, "-i", photo, "--crop", "50")
    assert "'x1' is [1, 10], which does not hold one picture" in refused("run", model, "-i", f"x1={photo}")
    photo.write_bytes(png_bytes(900_000, 900_000, 8, 2, 0, []))
    assert "900000x900000" in refused("run", model, "-i", photo)
