"""Runs PyTorch's side of a row at its best: tuned by cuDNN and replayed as a CUDA graph."""

from collections.abc import Callable
from typing import Any

from harness.rows import Unavailable


def torch_on_gpu(*, tf32: bool = False) -> Any:
    """Imports torch and sets its arithmetic."""
    try:
        import torch
    except ImportError as missing:
        raise Unavailable("PyTorch is not installed") from missing
    if not torch.cuda.is_available():
        raise Unavailable("PyTorch finds no CUDA device")
    torch.backends.cudnn.benchmark = True
    torch.backends.cudnn.allow_tf32 = tf32
    torch.backends.cuda.matmul.allow_tf32 = tf32
    return torch


def capture(work: Callable[[], Any], warm_up: Callable[[], Any] | None = None) -> tuple[Callable[[], None], Any]:
    """Returns a function that replays work and waits, and work's output, which one replay has filled."""
    import torch

    graph, stream = torch.cuda.CUDAGraph(), torch.cuda.Stream()
    with torch.no_grad():
        stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(stream):
            for _ in range(4):  # TorchScript profiles and fuses, and cuDNN tunes, none of which can be captured.
                (warm_up or work)()
        torch.cuda.synchronize()
        with torch.cuda.graph(graph):
            output = work()

    def replay(keep_alive: object = work) -> None:  # The graph holds only the addresses of work's tensors.
        graph.replay()
        torch.cuda.synchronize()

    replay()
    return replay, output
