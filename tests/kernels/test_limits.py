"""Calls whose tensors fit the adapter, but would not once they were padded or widened for speed."""

import numpy as np
import pytest
from definitions import EPS
from guarded import Gpu

import wgnn

LIMIT = 128 << 20


@pytest.fixture
def small(backend):
    with wgnn.Device(backend=backend, baseline=True) as device:
        assert device.adapter.max_tensor_bytes == LIMIT
        yield Gpu(device)


def test_an_image_of_one_channel_is_read_where_it_lies(small):
    x, w = small.random((1, 1, LIMIT // 16 + 2)), small.random((2, 1, 2))
    y = small.run("conv", x=x, w=w, stride=[2], algorithm="implicit_gemm")
    y.expect(w.values[:, 0] @ x.values.reshape(-1, 2).T[None], 8 * EPS)


def test_a_packed_vector_is_not_padded_to_a_matrix(small):
    length = LIMIT // 32 + 8
    a = small.tensor(np.arange(length)[None] % 1000 == 999)
    b = small.tensor(np.arange(length)[:, None] % 7).packed()
    small.run("gemm", a=a, b=b).expect(a.values @ b.values)
