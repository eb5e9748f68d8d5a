"""ONNX Runtime's exception classes. Each is a wgnn.Error."""

from wgnn._native import Error, lib


class Fail(Error):
    """Any failure that has no class of its own, such as a lack of memory."""


class InvalidArgument(Error):
    """A run's inputs or outputs do not suit the model."""


class InvalidGraph(Error):
    """The file is an ONNX model, but a wrong one."""


class InvalidProtobuf(Error):
    """The file is damaged, or is no ONNX model."""


class NoSuchFile(Error):
    """A file could not be read."""


class NotImplemented(Error):
    """The model is beyond wgnn or this GPU."""


class EPFail(Error):
    """There is no GPU, or it has been lost."""


class RuntimeException(Error):
    """A fault in wgnn or in the driver."""


_CLASSES = {
    lib.WGNN_INVALID: InvalidArgument,
    lib.WGNN_UNSUPPORTED: NotImplemented,
    lib.WGNN_IO: NoSuchFile,
    lib.WGNN_NO_DEVICE: EPFail,
    lib.WGNN_DEVICE_LOST: EPFail,
    lib.WGNN_INTERNAL: RuntimeException,
}


def classify(error: Error, loading: bool = False) -> Error:
    kind = _CLASSES.get(error.status, Fail)
    if loading and kind is InvalidArgument:
        unreadable = any(words in str(error) for words in ("not an ONNX model", "truncated"))
        kind = InvalidProtobuf if unreadable else InvalidGraph
    return kind(str(error), error.status)
