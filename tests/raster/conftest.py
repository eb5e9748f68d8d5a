"""Models that many of the raster tests use. The back ends differ only below the tiler, so these use the default."""

import pytest
import scenes


@pytest.fixture(scope="session")
def identity(tmp_path_factory):
    return scenes.identity(tmp_path_factory.mktemp("model") / "identity.onnx")


@pytest.fixture(scope="session")
def convolution(tmp_path_factory):
    """From three bands to two, with a halo of two pixels."""
    return scenes.convolution(tmp_path_factory.mktemp("model") / "convolution.onnx")


@pytest.fixture(scope="session")
def blur(tmp_path_factory):
    return scenes.blur(tmp_path_factory.mktemp("model") / "blur.onnx")


@pytest.fixture
def out(tmp_path):
    """In a folder of its own, to show what else a run leaves there."""
    (tmp_path / "results").mkdir()
    return tmp_path / "results" / "out.tif"
