"""Rasters and models for the tests, and ONNX Runtime on the whole image as their oracle."""

import subprocess
import sys
import warnings

import numpy as np
import onnxruntime
import rasterio
from onnx import helper, numpy_helper
from rasterio import Affine
from small_models import port, save

UTM = {"crs": "EPSG:32633", "transform": Affine(10, 0, 500000, 0, -10, 5200000)}
COMMAND = [sys.executable, "-m", "wgnn.raster"]


def placed(metres, left=500000, top=5200000):
    return UTM | {"transform": Affine(metres, 0, left, 0, -metres, top)}


def noise(shape, dtype="float32", seed=0):
    """Floats from 0 to 1, or integers from 1 to 200."""
    random = np.random.default_rng(seed)
    return (random.random(shape) if np.dtype(dtype).kind == "f" else random.integers(1, 201, shape)).astype(dtype)


def opened(path, mode="r", **profile):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", rasterio.errors.NotGeoreferencedWarning)
        return rasterio.open(path, mode, **profile)


def write(path, pixels, where=UTM, mask=None, tags=None, **profile):
    count, height, width = pixels.shape
    profile = {"driver": "GTiff", "count": count, "height": height, "width": width, "dtype": pixels.dtype} | profile
    with opened(path, "w", **where, **profile) as dataset:
        dataset.update_tags(**tags or {})
        dataset.write(pixels)
        if mask is not None:
            dataset.write_mask(mask)
    return path


def read(path, masked=False):
    with opened(path) as dataset:
        return dataset.read(masked=masked)


def gaps(path):
    """Where every band is nodata, as GDAL sees it."""
    return np.ma.getmaskarray(read(path, masked=True)).all(axis=0)


def command(*arguments, status=0, **options):
    done = subprocess.run([*COMMAND, *map(str, arguments)], capture_output=True, text=True, timeout=600, **options)
    assert done.returncode == status, done.stderr
    return done


def whole(model, pixels, channels_last=False):
    session = onnxruntime.InferenceSession(model, providers=["CPUExecutionProvider"])
    image = (pixels.transpose(1, 2, 0) if channels_last else pixels)[None].astype(np.float32)
    return session.run(None, {session.get_inputs()[0].name: image})[0][0]


def assert_close(got, want):
    assert got.shape == want.shape
    np.testing.assert_allclose(got, want, rtol=0, atol=1e-4 * np.nanmax(np.abs(want)))


class Net:
    """Builds a model whose input is x."""

    def __init__(self):
        self.nodes, self.weights, self.random = [], [], np.random.default_rng(1)

    def add(self, operator, *inputs, **attributes):
        self.nodes.append(helper.make_node(operator, inputs, [f"t{len(self.nodes)}"], **attributes))
        return self.nodes[-1].output[0]

    def constant(self, value):
        self.weights.append(numpy_helper.from_array(value, f"w{len(self.weights)}"))
        return self.weights[-1].name

    def drawn(self, *shape):
        return self.constant((self.random.standard_normal(shape) / np.sqrt(np.prod(shape[1:]))).astype(np.float32))

    def conv(self, x, inputs, outputs, stride=1):
        return self.add(
            "Conv", x, self.drawn(outputs, inputs, 3, 3), self.drawn(outputs), pads=[1] * 4, strides=[stride] * 2
        )

    def save(self, path, bands, size=("h", "w"), **metadata):
        last = self.nodes[-1].output[0]
        return save(path, self.nodes, [port("x", ["n", bands, *size])], [port(last, None)], self.weights, **metadata)


def identity(path, bands="c", size=("h", "w"), **metadata):
    net = Net()
    net.add("Identity", "x")
    return net.save(path, bands, size, **metadata)


def ending_in(path, operator, bands=2, **attributes):
    net = Net()
    net.add("Cast", net.add(operator, "x", **attributes), to=1)
    return net.save(path, bands)


def convolution(path, bands=3, outputs=2, **metadata):
    net = Net()
    net.conv(net.add("Relu", net.conv("x", bands, 4)), 4, outputs)
    return net.save(path, bands, **metadata)


def blur(path, side=5):
    """It needs a halo, and costs little."""
    net = Net()
    net.add("AveragePool", "x", kernel_shape=[side, 1], pads=[side // 2, 0] * 2)
    return net.save(path, "c")


def doubling(path):
    net = Net()
    net.add(
        "Resize",
        "x",
        "",
        net.constant(np.float32([1, 1, 2, 2])),
        mode="nearest",
        coordinate_transformation_mode="asymmetric",
        nearest_mode="floor",
    )
    return net.save(path, "c")


def shrinking(path, down=2, across=2):
    net = Net()
    net.add("AveragePool", "x", kernel_shape=[down, across], strides=[down, across])
    return net.save(path, "c")


def pooling(path):
    """Its output depends on the whole image."""
    net = Net()
    net.add("Sub", "x", net.add("GlobalAveragePool", "x"))
    return net.save(path, "c")


def unet(path, bands=3):
    """Two levels, so the sides of its input have to be multiples of 4."""
    net = Net()

    def level(x, inputs, depth):
        skip = net.add("Relu", net.conv(x, inputs, 4))
        if not depth:
            return skip
        below = level(net.conv(skip, 4, 4, stride=2), 4, depth - 1)
        up = net.add("ConvTranspose", below, net.drawn(4, 4, 2, 2), strides=[2, 2])
        return net.add("Relu", net.conv(net.add("Concat", skip, up, axis=1), 8, 4))

    net.conv(level("x", bands, 2), 4, 2)
    return net.save(path, bands)
