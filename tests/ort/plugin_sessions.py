"""Sessions of ONNX Runtime on the plugin, and what it was given of them."""

from collections import Counter

import onnx
import onnxruntime
from graphs import assert_close, oracle

PROVIDER = "WgnnExecutionProvider"
RELEASE = tuple(int(part) for part in onnxruntime.__version__.split(".")[:2])


def session(model, backend, severity=4, **settings):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, severity
    options.add_session_config_entry("session.record_ep_graph_assignment_info", "1")
    options.add_session_config_entry("session.use_env_allocators", "1")  # As wgnn.ort.install does.
    ours = [device for device in onnxruntime.get_ep_devices() if device.ep_name == PROVIDER]
    options.add_provider_for_devices(ours, {"backend": backend, "adapter": "0"} | settings)
    source = model.SerializeToString() if isinstance(model, onnx.ModelProto) else model
    return onnxruntime.InferenceSession(source, options, enable_fallback=0)


def groups(made, provider=PROVIDER):
    found = made.get_provider_graph_assignment_info()
    return [sorted(node.op_type for node in group.get_nodes()) for group in found if group.ep_name == provider]


def left(made):
    """How many nodes of each type the CPU's provider has."""
    return Counter(kind for group in groups(made, "CPUExecutionProvider") for kind in group)


def check(g, backend, *outputs):
    """Later runs differ from the first: outputs come back early, and ONNX Runtime cuts its tensors from one block."""
    made, wanted = session(g.model(*outputs), backend), oracle(g.model(*outputs), g.feeds)
    for _ in range(3):
        assert_close(made.run(None, g.feeds), wanted)
    return made
