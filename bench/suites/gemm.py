"""A large square product against cuBLAS, as a model of back-to-back MatMul nodes: Y = A B B ... B.

A and B are inputs, resident, row-major and already of the row's type on both sides, so only the products are timed.
"""

from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from harness import cuda, ours
from harness.measure import BACK_TO_BACK, TOLERANCE, check, median_ms
from harness.rows import BACKENDS, Measures, Row, Settings, Trial

SIZE = 4096
CHECKED = slice(None, None, 127)  # Rows from every tile of 128, each at another place in it.
TYPES: dict[str, type[np.floating[Any]]] = {"f32": np.float32, "f16": np.float16}


def operands(size: int, precision: str) -> tuple[NDArray[Any], NDArray[Any]]:
    """B is scaled so that the values keep their size along the chain."""
    a, b = np.random.default_rng(0).standard_normal((2, size, size), np.float32)
    return a.astype(TYPES[precision]), (b * size**-0.5).astype(TYPES[precision])


def expected(size: int, precision: str, cache: Path) -> NDArray[Any]:
    path = cache / f"gemm-{size}-{precision}.npy"
    if not path.exists():
        a, b = operands(size, precision)
        product, factor = a[CHECKED].astype(np.float64), b.astype(np.float64)
        for _ in range(BACK_TO_BACK):
            product = product @ factor
        np.save(path, product)
    return np.asarray(np.load(path))


def chain_model(size: int, precision: str) -> bytes:
    from onnx import helper

    element = helper.np_dtype_to_tensor_dtype(np.dtype(TYPES[precision]))
    a, b, y = (helper.make_tensor_value_info(name, element, [size, size]) for name in ("x0", "b", f"x{BACK_TO_BACK}"))
    nodes = [helper.make_node("MatMul", [f"x{i}", "b"], [f"x{i + 1}"]) for i in range(BACK_TO_BACK)]
    model = helper.make_model(
        helper.make_graph(nodes, "gemm", [a, b], [y]), opset_imports=[helper.make_opsetid("", 17)]
    )
    return bytes(model.SerializeToString())


def time_wgnn(size: int, precision: str, settings: Settings, backend: str) -> Measures:
    import wgnn

    with wgnn.Model(chain_model(size, precision), ours.device(backend), precision=precision) as model:
        got = model.run(operands(size, precision))[0][CHECKED]
        error = check(got, expected(size, precision, settings.cache), TOLERANCE[precision])
        resident_ms = median_ms(model.replay, settings.runs) / BACK_TO_BACK
        return {"error": error, "resident_ms": resident_ms, **ours.dispatches(model)}


def time_torch(size: int, precision: str, settings: Settings, tf32: bool) -> Measures:
    torch = cuda.torch_on_gpu(tf32=tf32)
    a, b = (torch.from_numpy(operand).cuda() for operand in operands(size, precision))

    def chain() -> Any:
        product = a
        for _ in range(BACK_TO_BACK):
            product = product @ b
        return product

    replay, output = cuda.capture(chain)
    want = expected(size, precision, settings.cache)
    error = check(output[CHECKED].float().cpu().numpy(), want, TOLERANCE["tf32" if tf32 else precision])
    return {"error": error, "resident_ms": median_ms(replay, settings.runs) / BACK_TO_BACK}


def row(size: int, precision: str, settings: Settings) -> Row:
    trials: dict[str, Trial] = {backend: partial(time_wgnn, size, precision, settings, backend) for backend in BACKENDS}
    trials["torch"] = partial(time_torch, size, precision, settings, False)
    if precision == "f32":
        trials["torch-tf32"] = partial(time_torch, size, precision, settings, True)
    return Row(f"gemm {size} {precision}", trials, flops=2.0 * size**3)


def rows(settings: Settings) -> list[Row]:
    return [row(SIZE, precision, settings) for precision in TYPES]
