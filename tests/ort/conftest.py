"""Registers the plugin. It is never installed in this process, where ONNX Runtime's CPU provider is the oracle."""

import onnxruntime
import pytest

import wgnn


@pytest.fixture(scope="session", autouse=True)
def registered():
    onnxruntime.register_execution_provider_library("WgnnExecutionProvider", wgnn.ort.library_path())
