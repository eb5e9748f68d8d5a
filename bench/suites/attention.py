"""Attention with heads of 64 in f16, against the FlashAttention-2 back end of PyTorch's scaled_dot_product_attention.

The calls run back to back, each on the same queries and keys and on the one before's result as its values. The first
result is the one that is checked, since later ones tend to the values' mean.
"""

from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from harness import cuda, ours
from harness.measure import BACK_TO_BACK, TOLERANCE, check, median_ms
from harness.rows import BACKENDS, Measures, Row, Settings, Trial

Shape = tuple[int, int, int, int]  # Batch, heads, tokens and a head's size.
SHAPES: list[Shape] = [(4, 12, 1500, 64), (2, 8, 4096, 64)]
CHECKED = np.s_[:, :, ::127]


def operands(shape: Shape) -> list[NDArray[np.float16]]:
    return list(np.random.default_rng(0).standard_normal((3, *shape), np.float32).astype(np.float16))


def expected(shape: Shape) -> NDArray[Any]:
    q, k, v = (operand.astype(np.float64) for operand in operands(shape))
    weights = np.exp(q[CHECKED] @ k.swapaxes(2, 3) / shape[3] ** 0.5)
    return np.asarray(weights @ v / weights.sum(3, keepdims=True))


def chain_model(shape: Shape) -> bytes:
    from onnx import TensorProto, helper

    names = ("q", "k", "v0", "v1", f"v{BACK_TO_BACK}")
    ports = [helper.make_tensor_value_info(name, TensorProto.FLOAT16, shape) for name in names]
    nodes = [helper.make_node("Attention", ["q", "k", f"v{i}"], [f"v{i + 1}"]) for i in range(BACK_TO_BACK)]
    graph = helper.make_graph(nodes, "attention", ports[:3], ports[3:])
    return bytes(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 23)]).SerializeToString())


def time_wgnn(shape: Shape, runs: int, backend: str) -> Measures:
    import wgnn

    with wgnn.Model(chain_model(shape), ours.device(backend), precision="f16") as model:
        error = check(model.run(operands(shape))[0][CHECKED], expected(shape), TOLERANCE["f16"])
        return {"error": error, "resident_ms": median_ms(model.replay, runs) / BACK_TO_BACK, **ours.dispatches(model)}


def time_torch(shape: Shape, runs: int) -> Measures:
    torch = cuda.torch_on_gpu()
    q, k, v = (torch.from_numpy(operand).cuda() for operand in operands(shape))

    def chain() -> Any:
        values = [v]
        with torch.nn.attention.sdpa_kernel(torch.nn.attention.SDPBackend.FLASH_ATTENTION):
            for _ in range(BACK_TO_BACK):
                values.append(torch.nn.functional.scaled_dot_product_attention(q, k, values[-1]))
        return values[1]

    replay, output = cuda.capture(chain)
    error = check(output[CHECKED].float().cpu().numpy(), expected(shape), TOLERANCE["f16"])
    return {"error": error, "resident_ms": median_ms(replay, runs) / BACK_TO_BACK}


def row(shape: Shape, runs: int) -> Row:
    trials: dict[str, Trial] = {backend: partial(time_wgnn, shape, runs, backend) for backend in BACKENDS}
    batch, heads, tokens, size = shape
    flops = 4.0 * batch * heads * tokens**2 * size
    name = f"attention {batch * heads} heads of {size}, {tokens} tokens"
    return Row(name, trials | {"torch": partial(time_torch, shape, runs)}, flops=flops)


def rows(settings: Settings) -> list[Row]:
    return [row(shape, settings.runs) for shape in SHAPES]
