"""The device as the kernel tests use it."""

import numpy as np
import pytest
from guarded import Gpu


@pytest.fixture
def gpu(device):
    return Gpu(device)


@pytest.fixture
def half(device):
    if not device.adapter.has_f16:
        pytest.skip("the adapter has no float16")
    return np.float16


@pytest.fixture
def rounds(device):
    """How many times over to draw random shapes. A software adapter is slow to compile them."""
    return 1 if device.adapter.kind == "software" else 3
