"""Sheaf kernels on random graphs, against the same gathers and scatters in PyTorch, replayed as a CUDA graph.

Everything is resident on both sides. "id64" has identity maps of dimension 64, "dense8" its own 8 by 8 map at each
end of each edge. With a hub, one node is at an end of 100,000 of the edges. In the "csr" row PyTorch instead multiplies
by a Laplacian assembled beforehand. The rate counts the states and maps that each edge reads, its two
node numbers and its weight; the memory suite measures the copy to compare it with.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from harness import cuda, ours
from harness.measure import TOLERANCE, check, median_ms
from harness.rows import BACKENDS, Measures, Row, Settings, Trial

if TYPE_CHECKING:
    import wgnn

HUB_EDGES = 100_000
POOL = 4093  # Map i is a copy of map i % POOL, since drawing a billion numbers would take longer than all the rest.
CHECKED_NODES = 50
THRESHOLDS = (200.0, 400.0, 800.0)


@dataclass(frozen=True)
class Graph:
    nodes: int
    edges: int
    dimension: int
    dense: bool = False
    hub: bool = False


@dataclass(frozen=True)
class Arrays:
    x: NDArray[np.float32]
    ends: NDArray[np.int32]  # [edges, 2]
    weights: NDArray[np.float32]
    pool: NDArray[np.float32]


@lru_cache(1)
def plain_arrays(graph: Graph) -> Arrays:
    rng, size = np.random.default_rng(0), graph.dimension
    x = rng.random((graph.nodes, size), np.float32)
    ends = rng.integers(0, graph.nodes, (graph.edges, 2), np.int32)
    weights = 20 * rng.random(graph.edges, np.float32)
    return Arrays(x, ends, weights, rng.standard_normal((POOL, size, size) if graph.dense else 0, np.float32))


def arrays_of(graph: Graph) -> Arrays:
    arrays = plain_arrays(replace(graph, hub=False))
    if not graph.hub:
        return arrays
    ends, step = arrays.ends.copy(), 2 * max(graph.edges // HUB_EDGES, 1)
    ends[::step, 0] = ends[step // 2 :: step, 1] = 0
    return replace(arrays, ends=ends)


def residuals(graph: Graph, arrays: Arrays, edges: NDArray[Any]) -> tuple[NDArray[Any], NDArray[Any] | None]:
    """Of some of the edges, in float64, with their maps."""
    images = arrays.x[arrays.ends[edges]].astype(np.float64)
    maps = arrays.pool[(2 * edges[:, None] + [0, 1]) % POOL] if graph.dense else None
    if maps is not None:
        images = np.einsum("eskd,esd->esk", maps, images)
    return images[:, 0] - images[:, 1], maps


def check_energy(graph: Graph, energies: NDArray[Any], total: float) -> float:
    arrays, sample = arrays_of(graph), np.arange(graph.edges - 1, 0, -997)
    want = arrays.weights[sample] * (residuals(graph, arrays, sample)[0] ** 2).sum(1)
    return max(
        check(energies[sample], want, TOLERANCE["f32"]), check(total, energies.sum(dtype=np.float64), TOLERANCE["f32"])
    )


def check_laplacian(graph: Graph, first_rows: NDArray[Any]) -> float:
    arrays = arrays_of(graph)
    edges, sides = np.divmod(np.flatnonzero(arrays.ends.ravel() < CHECKED_NODES), 2)
    terms, maps = residuals(graph, arrays, edges)
    if maps is not None:
        terms = np.einsum("ekd,ek->ed", maps[np.arange(len(edges)), sides], terms)
    want = np.zeros(first_rows.shape)
    np.add.at(want, arrays.ends[edges, sides], (arrays.weights[edges] * (1 - 2 * sides))[:, None] * terms)
    return max(check(first_rows[part], want[part], TOLERANCE["f32"]) for part in (slice(1), slice(1, None)))


def check_gate(graph: Graph, attention: NDArray[Any], local: NDArray[Any]) -> float:
    arrays = arrays_of(graph)
    energies = arrays.weights * (residuals(graph, arrays, np.arange(graph.edges))[0] ** 2).sum(1)
    sources, targets = arrays.ends.T
    shares = np.exp(-energies)
    want = np.bincount(sources, energies, graph.nodes) + np.bincount(
        targets, energies * (sources != targets), graph.nodes
    )
    return max(
        check(attention, shares / np.bincount(sources, shares)[sources], TOLERANCE["f32"]),
        check(local, want, TOLERANCE["f32"]),
    )


def measures(graph: Graph, job: str, error: float, ms: float) -> Measures:
    read = 4 * graph.edges * (3 + 2 * graph.dimension * (graph.dimension + 1 if graph.dense else 1))
    return {"error": error, "resident_ms": ms} | ({"gb_s": read / ms / 1e6} if job == "energy" else {})


@lru_cache(1)
def own_maps(graph: Graph) -> "wgnn.Maps":
    import wgnn

    copies = np.tile(plain_arrays(graph).pool, (-(-2 * graph.edges // POOL), 1, 1))
    return wgnn.Maps.dense(copies[: 2 * graph.edges])


@lru_cache(1)
def sheaf_of(graph: Graph, backend: str) -> "wgnn.Sheaf":
    import wgnn

    arrays, maps = arrays_of(graph), [own_maps(replace(graph, hub=False))] if graph.dense else []
    return wgnn.Sheaf(arrays.x, arrays.ends, maps, weights=arrays.weights, device=ours.device(backend))


def time_wgnn(graph: Graph, job: str, settings: Settings, backend: str) -> Measures:
    sheaf = sheaf_of(graph, backend)
    if job == "energy":
        error = check_energy(graph, sheaf.edge_energies(), sheaf.energy())
    elif job == "laplacian":
        error = check_laplacian(graph, sheaf.laplacian()[:CHECKED_NODES])
    else:
        decisions = sheaf.route(np.arange(graph.nodes), thresholds=THRESHOLDS)
        error = check_gate(graph, sheaf.attention()["attention"], decisions["local_energy"])
    fields = ("energy", "attention", "decisions", "lanes") if job == "gate" else (job,)

    def work() -> None:
        sheaf.evaluate(*fields)
        sheaf.device.wait()

    return measures(graph, job, error, median_ms(work, settings.runs))


class OnTorch:
    """Products with the small maps are tried both as bmm and as a multiply and a sum; the faster counts."""

    def __init__(self, graph: Graph) -> None:
        self.torch = torch = cuda.torch_on_gpu()
        arrays, self.graph, self.bmm = arrays_of(graph), graph, False
        self.x, self.weights = torch.from_numpy(arrays.x).cuda(), torch.from_numpy(arrays.weights).cuda()
        self.ends = torch.from_numpy(arrays.ends).cuda().long().t().contiguous()
        if graph.dense:
            pool, numbers = torch.from_numpy(arrays.pool).cuda(), 2 * torch.arange(graph.edges, device=self.x.device)
            self.maps = [pool[(numbers + side) % POOL] for side in (0, 1)]
        self.limits = torch.tensor(THRESHOLDS, device=self.x.device)

    def mapped(self, side: int, vectors: Any, transposed: bool = False) -> Any:
        if not self.graph.dense:
            return vectors
        maps = self.maps[side]
        if self.bmm:
            return self.torch.bmm(maps.transpose(1, 2) if transposed else maps, vectors.unsqueeze(2)).squeeze(2)
        return (maps * vectors.unsqueeze(2)).sum(1) if transposed else (maps * vectors.unsqueeze(1)).sum(2)

    def residuals(self) -> Any:
        source, target = (self.mapped(side, self.x.index_select(0, self.ends[side])) for side in (0, 1))
        return source.sub_(target)

    def energy(self) -> tuple[Any, Any]:
        energies = self.weights * self.torch.linalg.vector_norm(self.residuals(), dim=1).square()
        return energies, energies.sum()

    def laplacian(self) -> Any:
        weighted, out = self.residuals().mul_(self.weights.unsqueeze(1)), self.torch.zeros_like(self.x)
        out.index_add_(0, self.ends[0], self.mapped(0, weighted, True))
        return out.index_add_(0, self.ends[1], self.mapped(1, weighted, True), alpha=-1)

    def gate(self) -> tuple[Any, ...]:
        torch, (sources, targets), (energies, total) = self.torch, self.ends, self.energy()
        zeros = torch.zeros(self.graph.nodes, device=self.x.device)
        least = torch.full_like(zeros, float("inf")).scatter_reduce_(0, sources, energies, "amin")
        shares = torch.exp(least[sources] - energies)
        attention = shares / zeros.index_add(0, sources, shares)[sources]
        nodes, at_ends = self.ends.view(-1), torch.cat([energies, energies * (sources != targets)])
        local, largest = zeros.index_add(0, nodes, at_ends), zeros.scatter_reduce(0, nodes, at_ends, "amax")
        high = zeros.index_add(0, nodes, (at_ends > THRESHOLDS[1]).float())
        lane = (local.unsqueeze(1) >= self.limits).sum(1)
        confidence = (10 * (local.unsqueeze(1) - self.limits).abs().amin(1)).clamp(max=1)
        reason = (2 * (largest > THRESHOLDS[2])).masked_fill(high >= 3, 1)
        lanes = [zeros[:4].index_add(0, lane, values) for values in (zeros + 1, local)]
        return attention, local, total, confidence, reason, lanes

    def assembled(self) -> Any:
        torch, (sources, targets), weights = self.torch, self.ends, self.weights
        places = torch.stack(
            [torch.cat([sources, targets, sources, targets]), torch.cat([sources, targets, targets, sources])]
        )
        shape = (self.graph.nodes, self.graph.nodes)
        return (
            torch.sparse_coo_tensor(places, torch.cat([weights, weights, -weights, -weights]), shape)
            .coalesce()
            .to_sparse_csr()
        )


@lru_cache(1)
def torch_of(graph: Graph) -> OnTorch:
    return OnTorch(graph)


def time_torch(graph: Graph, job: str, settings: Settings) -> Measures:
    on, results = torch_of(graph), []
    checks: dict[str, Callable[[Any], float]] = {
        "energy": lambda out: check_energy(graph, out[0].cpu().numpy(), out[1].item()),
        "laplacian": lambda out: check_laplacian(graph, out[:CHECKED_NODES].cpu().numpy()),
        "gate": lambda out: check_gate(graph, out[0].cpu().numpy(), out[1].cpu().numpy()),
    }
    for on.bmm in (False, True) if graph.dense else (False,):
        replay, output = cuda.capture(getattr(on, job))
        results.append((median_ms(replay, 1, warm_up=0), replay, output))
    _, replay, output = min(results, key=lambda result: result[0])
    return measures(graph, job, checks[job](output), median_ms(replay, settings.runs))


def time_torch_csr(graph: Graph, settings: Settings) -> Measures:
    on = torch_of(graph)
    matrix = on.assembled()

    def work() -> Any:
        product = matrix @ on.x
        on.torch.cuda.synchronize()
        return product

    return {
        "error": check_laplacian(graph, work()[:CHECKED_NODES].cpu().numpy()),
        "resident_ms": median_ms(work, settings.runs),
    }


def row(graph: Graph, job: str, settings: Settings) -> Row:
    backends = BACKENDS[:1] if graph.hub else BACKENDS  # A hub's rows are for comparing with our own.
    trials: dict[str, Trial] = {backend: partial(time_wgnn, graph, job, settings, backend) for backend in backends}
    if not graph.hub:
        trials["torch"] = partial(time_torch, graph, job, settings)
    name = f"sheaf {job} {'dense' if graph.dense else 'id'}{graph.dimension}{' hub' * graph.hub}"
    return Row(name, trials)


def rows(settings: Settings, scale: int = 1) -> list[Row]:
    found = [row(Graph(10_000 // scale, 20_000 // scale, 64), "gate", settings)]
    for dimension, dense in ((64, False), (8, True)):
        for hub in (False, True):
            graph = Graph(1_000_000 // scale, 8_000_000 // scale, dimension, dense, hub)
            found += [row(graph, job, settings) for job in ("energy", "laplacian")]
            if not dense and not hub:
                trials = found[-1].trials | {"torch": partial(time_torch_csr, graph, settings)}
                found.append(Row(found[-1].name + " csr", trials))
    return found
