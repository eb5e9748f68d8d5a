"""Calls the public kernel functions on tensors that lie between guard words."""

import numpy as np

from wgnn._native import c_string, call, create, descriptor, ffi, lib

GUARD = 64  # Bytes of all ones, which is a NaN, so reading a guard spoils a result.
TYPES = {np.dtype(np.float32): lib.WGNN_F32, np.dtype(np.float16): lib.WGNN_F16, np.dtype(np.int32): lib.WGNN_I32}
ENUMS = {"residual_order": "residual"}


class Tensor:
    """values is float64, rounded to the tensor's type, and in the order of the shape whatever the layout."""

    def __init__(self, device, values, layout="nchw", dtype=np.float32):
        stored = np.asarray(values).astype(dtype)
        self.values, self.dtype, self.shape = stored.astype(np.float64), stored.dtype, stored.shape
        self._axes = list(range(stored.ndim))
        if layout == "nhwc" and stored.ndim > 2:
            self._axes.append(self._axes.pop(1))
        self._size = stored.nbytes
        self._raw = bytearray(
            b"\xff" * GUARD + stored.transpose(self._axes).tobytes() + b"\xff" * (GUARD + self._size % 4)
        )
        self._storage = self._create(device, [len(self._raw) // 4], data=ffi.from_buffer(self._raw))
        order = getattr(lib, f"WGNN_LAYOUT_{layout.upper()}")
        self.pointer = self._create(
            device, self.shape, storage=self._storage, offset=GUARD, type=TYPES[self.dtype], layout=order
        )

    @staticmethod
    def _create(device, shape, **fields):
        desc = descriptor("wgnn_tensor_desc", rank=len(shape), dim=list(shape), **fields)
        return create("wgnn_tensor", lib.wgnn_tensor_create, device.handle, desc, free=lib.wgnn_tensor_free)

    def packed(self):
        self.pointer = create("wgnn_tensor", lib.wgnn_tensor_pack, self.pointer, free=lib.wgnn_tensor_free)
        return self

    def read(self):
        call(lib.wgnn_tensor_download, self._storage, ffi.from_buffer(self._raw), len(self._raw))
        assert set(self._raw[:GUARD] + self._raw[GUARD + self._size :]) == {0xFF}, "a guard word was overwritten"
        stored = np.frombuffer(self._raw[GUARD : GUARD + self._size], self.dtype)
        return stored.reshape([self.shape[axis] for axis in self._axes]).transpose(np.argsort(self._axes))

    def expect(self, want, bound=0.0):
        """Requires each element within the bound, plus the rounding to its own type. NaN and infinity have to match."""
        got, want, kind = self.read(), np.asarray(want, np.float64), np.finfo(self.dtype)
        assert got.shape == want.shape
        with np.errstate(invalid="ignore"):
            close = np.abs(got - want) <= bound + float(kind.eps) * np.abs(want) + float(kind.tiny)
        right = np.where(np.isfinite(want), close, (got == want) | (np.isnan(got) & np.isnan(want)))
        assert right.all(), f"at {np.argwhere(~right)[:4].tolist()}: {got[~right][:4]}, expected {want[~right][:4]}"


class Gpu:
    def __init__(self, device):
        self.device, self.rng = device, np.random.default_rng(5)

    def tensor(self, values, *options, **named):
        return Tensor(self.device, values, *options, **named)

    def random(self, shape, *options, spread=1.0, mean=0.0, **named):
        return self.tensor(mean + self.rng.uniform(-spread, spread, shape), *options, **named)

    def output(self, shape, *options, **named):
        return self.tensor(np.full(shape, np.nan), *options, **named)

    def call(self, kernel, /, **fields):
        """Fields may be Tensors, lists of them, None, and for an enum the end of its name."""
        converted = self._convert(fields)
        call(getattr(lib, f"wgnn_{kernel}"), self.device.handle, descriptor(f"wgnn_{kernel}_desc", **converted))

    def output_shape(self, kernel, /, **fields):
        converted, y = self._convert(fields), descriptor("wgnn_tensor_desc")
        call(getattr(lib, f"wgnn_{kernel}_output"), descriptor(f"wgnn_{kernel}_desc", **converted), y)
        return tuple(y.dim[0 : y.rank])

    def run(self, kernel, /, layout="nchw", dtype=np.float32, **fields):
        """Calls a kernel on a new output of the shape that the library names."""
        y = self.output(self.output_shape(kernel, **fields), layout, dtype)
        self.call(kernel, y=y, **fields)
        return y

    @staticmethod
    def _convert(fields):
        def convert(name, value):
            if isinstance(value, list | tuple):
                return [convert(name, item) for item in value]
            if isinstance(value, str) and name == "algorithm":
                return c_string(value)
            if isinstance(value, str):
                return getattr(lib, f"WGNN_{ENUMS.get(name, name)}_{value}".upper())
            return value.pointer if isinstance(value, Tensor) else value

        return {name: convert(name, value) for name, value in fields.items() if value is not None}
