"""The default device as the tests of the Python package use it."""

import pytest

import wgnn


@pytest.fixture
def default(device):
    """Makes each back end's device the default in turn."""
    wgnn.set_default_device(device)
    yield device
    wgnn.set_default_device(None)
