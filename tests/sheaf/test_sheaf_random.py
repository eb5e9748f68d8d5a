"""Seeded random sheaves against the float64 oracle."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sheaf_oracle import EPS, assert_within, random_graph, random_map, rounded

import wgnn
from wgnn import Maps, Sheaf

SMALL = {
    "mixed": lambda: random_graph(1, 40, 150, [1, 2, 3, 5], hub=70),
    "mixed channels": lambda: random_graph(2, 30, 25, [1, 2, 4], channels=3),
    "diagonal": lambda: random_graph(3, 30, 80, [3], ("identity", "diagonal"), channels=2),
    "plain": lambda: random_graph(4, 30, 70, [3], (), hub=200),
    "plain vectors": lambda: random_graph(5, 30, 70, [6], (), channels=2, hub=65),
    "dense": lambda: random_graph(6, 20, 50, [8], ("dense",), hub=130),
}
GRAPHS = SMALL | {
    "mixed hub": lambda: random_graph(7, 3000, 5000, [1, 2, 3], hub=100_000),
    "plain hub": lambda: random_graph(8, 3000, 5000, [4], (), hub=100_000),
    "wide plain": lambda: random_graph(9, 9, 14, [4], (), channels=67, hub=70),
    "wide mixed": lambda: random_graph(10, 9, 14, [33, 70], hub=70),
    "odd dense": lambda: random_graph(13, 90, 600, [12], ("dense",)),
    "wide dense": lambda: random_graph(11, 9, 14, [32], ("dense",), hub=70),
}


def check_energies(sheaf, graph):
    want, bounds = graph.energies(), graph.energy_bounds()
    assert_within(sheaf.edge_energies(), want, bounds)
    assert_within(sheaf.local_energies(), graph.at_nodes(want), graph.at_nodes(bounds + 16 * EPS * want))
    assert_within(sheaf.energy(), want.sum(), (bounds + 16 * EPS * want).sum())


def ranked(sheaf):
    """The library's own energies, since lanes, masks and ranks are exact functions of them."""
    energies = sheaf.edge_energies().astype(np.float64)
    return np.where(np.isfinite(energies), energies, np.inf)


def check_attention(sheaf, graph, beta, threshold):
    energies, sources = ranked(sheaf), graph.edges[:, 0]
    kept = np.isfinite(energies) & (energies <= threshold)
    least = np.full(len(graph.x), np.inf)
    np.minimum.at(least, sources[kept], energies[kept])
    relative, weights = np.zeros((2, len(energies)))
    relative[kept], weights[kept] = (
        np.exp(-beta * (energies[kept] - least[sources[kept]])),
        np.exp(-beta * energies[kept]),
    )
    want = relative / np.maximum(np.bincount(sources, relative, len(least)), 1)[sources]
    records = sheaf.attention(beta, threshold)
    assert_allclose(records["attention"], want, rtol=3e-5, atol=1e-36)
    assert_allclose(sheaf.attention_sums(), np.bincount(sources, weights, len(least)), rtol=3e-5, atol=1e-33)
    assert not records["attention"][~kept].any() and not records["weight"][~kept].any()


def check_routing(sheaf, graph):
    energies, local = ranked(sheaf), sheaf.local_energies().astype(np.float64)
    limits = np.float32(np.quantile(local[np.isfinite(local)], [0.3, 0.6, 0.9], method="lower") + np.array([0, 1, 2]))
    nodes = np.random.default_rng(0).integers(0, len(local), 2 * len(local))
    got, largest = sheaf.route(nodes, thresholds=limits, high=2), np.zeros(len(local))
    np.maximum.at(largest, graph.edges, energies[:, None])
    local, largest, high = (
        np.where(np.isfinite(local), local, np.inf)[nodes],
        largest[nodes],
        graph.at_nodes(energies > 2)[nodes],
    )
    lanes = (local[:, None] >= limits).sum(1)
    assert_array_equal(got["lane"], lanes)
    assert_array_equal(got["high_edges"], high)
    assert_array_equal(got["escalation_reason"], np.where(high >= 3, 1, 2 * (largest > limits[2])))
    assert_within(got["max_edge_energy"], largest, 0)
    confidence = np.minimum(1, 10 * np.abs(local[:, None] - limits).min(1))
    assert_within(got["confidence"], np.where(np.isfinite(local), confidence, 0), 2 * EPS)
    counts, sums = sheaf.lanes()
    assert_array_equal(counts, np.bincount(lanes, minlength=4))
    assert_within(sums, np.bincount(lanes, local, 4), 32 * EPS * np.bincount(lanes, local, 4))


def check_ranks(sheaf):
    energies = ranked(sheaf)
    order, middle = np.argsort(-energies, kind="stable"), float(np.sort(energies)[len(energies) // 3])
    for k in (1, 17, len(order) - 2):
        assert_array_equal(sheaf.top(k)["edge"], order[:k])
    assert_array_equal(sheaf.above(middle), np.flatnonzero(energies > middle))
    assert_array_equal(sheaf.mask(middle).columns, np.flatnonzero(energies < middle))
    want = [energies.min(), energies.max(), energies.mean(), energies.std(), np.median(energies)]
    assert_within(list(vars(sheaf.summary()).values()), want, np.array([0, 0, 32, 32, 0]) * EPS * want)
    labels = np.arange(len(order)) ** 2 % 7
    assert_within(sheaf.scope_sums(labels), np.bincount(labels, energies), 32 * EPS * np.bincount(labels, energies))


@pytest.mark.parametrize("name", GRAPHS)
def test_matches_the_oracle(device, name):
    graph = GRAPHS[name]()
    sheaf, heights = graph.on(device), graph.sides()[3]
    check_energies(sheaf, graph)
    sizes = graph.packed(graph.residuals(magnitudes=True), heights)
    assert_within(sheaf.residuals(), graph.packed(graph.residuals(), heights), 8 * EPS * sizes)
    bounds = 16 * EPS * graph.packed(graph.product(magnitudes=True))
    assert_within(sheaf.laplacian(), graph.packed(graph.product()), bounds)
    assert_within(sheaf.gradient(), graph.packed(graph.product(biased=True)), bounds)
    check_attention(sheaf, graph, 0.5, np.inf)
    check_attention(sheaf, graph, 300, float(np.median(sheaf.edge_energies())))
    check_routing(sheaf, graph)
    check_ranks(sheaf)


@pytest.mark.filterwarnings("ignore:invalid value")
@pytest.mark.parametrize("name", ["mixed", "plain vectors", "dense"])
def test_only_edges_that_read_a_bad_state_go_bad(device, name):
    graph = GRAPHS[name]()
    graph.x[3, 0, 0], graph.x[7, 0, 0], graph.x[-1, 0, 0] = np.nan, -np.inf, np.nan
    sheaf = graph.on(device)
    assert 2 < np.sum(~np.isfinite(graph.energies())) < len(graph.edges) / 3
    check_energies(sheaf, graph)
    check_attention(sheaf, graph, 0, np.inf)
    check_attention(sheaf, graph, 1, 5)
    check_routing(sheaf, graph)
    check_ranks(sheaf)
    assert not sheaf.extend([0]).converged


@pytest.mark.parametrize("name", SMALL)
def test_an_edge_of_weight_zero_stops_a_bad_state(device, name):
    graph = SMALL[name]()
    graph.weights[np.isin(graph.edges, [3, 7]).any(1)] = 0
    clean = graph.on(device)
    graph.x[3, 0, 0], graph.x[7, 0, 0] = np.nan, np.inf
    spoilt = graph.on(device)
    for method in ("edge_energies", "local_energies", "laplacian", "gradient"):
        assert_array_equal(getattr(spoilt, method)(), getattr(clean, method)())
    assert_array_equal(spoilt.laplacian("normalized"), clean.laplacian("normalized"))
    assert spoilt.diffuse(3) == clean.diffuse(3)
    assert spoilt.extend([0]) == clean.extend([0])


def test_one_extension_is_enough_for_a_long_chain(device):
    count = 1000
    states = np.r_[np.zeros(count - 1), 100].astype(np.float32)
    sheaf = Sheaf(states, np.c_[np.arange(count - 1), np.arange(1, count)], device=device)
    assert sheaf.extend([0, count - 1]).converged
    assert_allclose(sheaf.states()[:, 0], np.linspace(0, 100, count), atol=2e-5, rtol=0)


def test_a_singular_system_is_refined_without_chasing_its_noise(device):
    """Each edge of the chain sees one of two directions, so half of all the states' directions are free."""
    count, seen = 700, np.float32([[0.6, 0.8]])
    states = np.random.default_rng(0).uniform(-50, 50, (count, 2)).astype(np.float32)
    ends = np.c_[np.arange(count - 1), np.arange(1, count)]
    sheaf = Sheaf(states, ends, [Maps.dense(np.tile(seen, (2 * len(ends), 1, 1)))], device=device)
    assert sheaf.extend([0, count - 1], precondition=False).converged
    along = states.astype(np.float64) @ seen[0]
    assert_allclose(sheaf.states() @ seen[0], np.linspace(along[0], along[-1], count), atol=1e-3, rtol=0)
    condition = (2 * count / np.pi) ** 2
    assert_within((sheaf.states() - states) @ [0.8, -0.6], np.zeros(count), 4 * EPS * condition * np.abs(states).max())


@pytest.mark.parametrize("name", SMALL)
@pytest.mark.parametrize(("form", "shift"), [("normalized", 0), ("augmented", 1)])
def test_normalised_products(device, name, form, shift):
    graph = SMALL[name]()
    nodes, width, channels = graph.x.shape
    matrix = graph.laplacian_matrix()
    values, vectors = np.linalg.eigh(np.einsum("vavb->vab", matrix.reshape(nodes, width, nodes, width)))
    values = np.where(values > 1e-12, values, 0) + shift
    roots = vectors * np.where(values > 0, values, np.inf)[:, None] ** -0.5 @ vectors.swapaxes(1, 2)
    want = roots @ (matrix @ (roots @ graph.x).reshape(-1, channels)).reshape(graph.x.shape)
    condition = (values.max(1) / np.where(values > 0, values, np.inf).min(1)).max()
    assert_within(graph.on(device).laplacian(form), graph.packed(want), 16 * EPS * condition * np.abs(graph.x).max())


def test_cutting_work_for_the_watchdog_changes_no_bit(device, hurried):
    whole, cut = (SMALL["mixed"]().on(each) for each in (device, hurried))
    assert_array_equal(cut.laplacian("normalized"), whole.laplacian("normalized"))


@pytest.mark.parametrize("name", SMALL)
def test_diffusion_is_safe_and_stops(device, name):
    graph = SMALL[name]()
    sheaf, x = graph.on(device), graph.x.copy()
    solution = sheaf.diffuse(40, pinned=[1, 2], tolerance=0)
    assert solution.iterations == 40 and not solution.converged
    assert 0.05 < solution.step * np.linalg.eigvalsh(graph.laplacian_matrix())[-1] <= 1
    energies = [graph.energies().sum()]
    for _ in range(40):
        x -= solution.step * graph.product(x, biased=True) * ~np.isin(np.arange(len(x)), [1, 2])[:, None, None]
        energies.append(graph.energies(x).sum())
    assert_within(sheaf.states(), graph.packed(x), 40 * 4 * EPS)
    falls = -np.diff(energies)
    stopped = graph.on(device).diffuse(pinned=[1, 2], tolerance=(falls[5] + falls[6]) / 2)
    assert stopped.converged and stopped.iterations == 7
    assert stopped.energy == pytest.approx(energies[7], rel=1e-5)


@pytest.mark.parametrize("name", SMALL)
@pytest.mark.parametrize("pinned", [[], [1, 2, 5]])
def test_extension_finds_the_least_energy(device, name, pinned):
    graph = SMALL[name]()
    nodes, width, channels = graph.x.shape
    free, best = np.repeat(~np.isin(np.arange(nodes), pinned), width), graph.x.reshape(-1, channels).copy()
    gradient = graph.product(biased=True).reshape(-1, channels)
    best[free] -= np.linalg.lstsq(graph.laplacian_matrix()[free][:, free], gradient[free], rcond=1e-12)[0]
    best = best.reshape(graph.x.shape)
    for precondition in (True, False):
        sheaf = graph.on(device)
        readbacks = device.counter("readbacks")
        solution = sheaf.extend(pinned, precondition=precondition)
        assert device.counter("readbacks") - readbacks <= 5 + solution.iterations / 32
        assert solution.converged and solution.residual < 1e-5
        assert solution.energy == pytest.approx(graph.energies(best).sum(), rel=1e-4, abs=1e-7 * graph.energies().sum())
        held = graph.packed(~free.reshape(nodes, width) | (np.arange(nodes) == nodes - 1)[:, None])
        assert_array_equal(sheaf.states().reshape(-1, channels)[held], graph.packed(graph.x)[held])
    # Without the preconditioner it is the minimiser nearest the start, and solving again must not wander from it.
    for _ in range(3):
        assert np.linalg.norm(sheaf.states().ravel() - graph.packed(best).ravel()) < 0.01 * np.linalg.norm(
            best - graph.x
        )
        sheaf.extend(pinned, precondition=False)
    capped = graph.on(device).extend(pinned, max_iterations=2)
    assert capped.iterations == 2 and not capped.converged and capped.residual > 1e-3


def test_robust_extension_exposes_false_comparisons(device):
    rng = np.random.default_rng(0)
    truth, edges = rng.normal(size=60) * 10, rng.integers(0, 60, (500, 2))
    edges[:59] = np.arange(59)[:, None] + [0, 1]
    gaps, false = truth[edges[:, 1]] - truth[edges[:, 0]] + rng.normal(size=500) * 0.01, np.arange(100, 500, 8)
    gaps[false] += rng.choice([-1, 1], 50) * rng.uniform(2, 60, 50)
    parts = (truth * (np.arange(60) == 0), edges, Maps.identity(1, gaps[:, None]), np.c_[:500, np.full(500, -1)])
    plain, robust = Sheaf(*parts, device=device), Sheaf(*parts, device=device)
    plain.extend([0])
    solution = robust.extend([0], ceiling=0.01, trusted=range(59))
    assert solution.solves == 2 + int(np.ceil(np.log2(2 * plain.edge_energies()[59:].max() / 0.01)))
    assert np.abs(plain.states().ravel() - truth).max() > 1 and np.abs(robust.states().ravel() - truth).max() < 0.03
    assert sorted(robust.top(50)["edge"]) == false.tolist()
    assert (robust.weights() == 1).all() and (solution.weights[:59] == 1).all() and solution.weights[false].max() < 1e-4


@pytest.mark.parametrize("name", ["mixed", "plain vectors", "dense"])
def test_updates_never_drift(device, name):
    graph, rng = GRAPHS[name](), np.random.default_rng(0)
    sheaf = graph.on(device)
    last = sheaf.energy()
    for turn in range(24):
        node, edge, dirty = (
            rng.integers(1, len(graph.x)),
            rng.integers(len(graph.edges)),
            np.zeros(len(graph.edges), bool),
        )
        size = graph.dimensions[node]
        for scale in (1e4, 1):  # A spike that comes and goes.
            graph.x[node, :size] = rounded(scale * rng.normal(size=graph.x[node, :size].shape))
            sheaf.set_state(node, graph.x[node, :size])
            if scale > 1:
                last = sheaf.energy()
        graph.weights[edge], dirty[edge] = turn, True
        sheaf.set_weights([turn], edge)
        dirty |= (graph.edges == node).any(1)
        dense = [i for i, m in enumerate(graph.maps) if m[0].table[0, 0] == wgnn.lib.WGNN_SHEAF_MAP_DENSE]
        if dense and turn % 3 == 0:
            number = rng.choice(dense)
            old = graph.maps[number]
            graph.maps[number] = random_map(rng, "dense", *old[1].shape, old[0].table[0, 4])
            sheaf.set_map_values(graph.maps[number][0], sum(m[0].values.size for m in graph.maps[:number]))
            dirty |= (graph.edge_maps == number).any(1)
        change, fresh = sheaf.update(), graph.on(device)
        assert change.recomputed == (dirty.sum() if dirty.mean() <= 0.3 else len(dirty))
        assert (change.old_energy, change.new_energy) == (last, fresh.energy())
        assert_array_equal(sheaf.local_energies(), fresh.local_energies())
    check_energies(sheaf, graph)


def test_edges_come_and_go(device):
    graph, rng = GRAPHS["mixed"](), np.random.default_rng(0)
    sheaf = graph.on(device)
    before, gone = sheaf.energy(), [0, 7, 7, 219]
    sheaf.route([0, 1])
    added = [random_map(rng, "csr", 2, 4, True), random_map(rng, "dense", 2, graph.dimensions[3], False)]
    edges, numbers = [(40, 3), (40, 40)], [(len(graph.maps), len(graph.maps) + 1), (-1, -1)]
    sheaf.set_weights([3], 9)
    sheaf.edit(remove=gone, states=[np.ones((4, 1))], edges=edges, maps=[m[0] for m in added], edge_maps=numbers)
    graph.weights[9] = 3
    graph.dimensions, graph.x = np.append(graph.dimensions, 4), np.vstack([graph.x, [[[1], [1], [1], [1], [0]]]])
    graph.maps, graph.weights = graph.maps + added, np.append(np.delete(graph.weights, gone), [1, 1])
    graph.edges = np.vstack([np.delete(graph.edges, gone, 0), edges])
    graph.edge_maps = np.vstack([np.delete(graph.edge_maps, gone, 0), numbers])
    assert vars(sheaf.update()) == {"old_energy": before, "new_energy": graph.on(device).energy(), "recomputed": 3}
    check_energies(sheaf, graph)
    assert sheaf.lanes()[0].sum() == 2
    sheaf.edit(remove=range(sheaf.edge_count))
    assert sheaf.energy() == 0


@pytest.mark.parametrize(
    ("shape", "causal"), [((3, 7, 7), True), ((2, 32, 32), False), ((2, 301, 301), True), ((1, 1, 1), False)]
)
def test_masks(device, shape, causal):
    energies = np.random.default_rng(0).integers(-4, 12, shape).astype(np.float32) / 4
    energies.ravel()[5::13], energies.ravel()[6::29], energies.ravel()[7::31] = np.nan, -np.inf, -0.0
    for threshold, capacity in [(0, None), (1.25, 20), (np.inf, 0)]:
        masks = wgnn.energy_masks(energies, threshold, causal=causal, capacity=capacity, device=device)
        for mask, matrix in zip(masks, energies, strict=True):
            kept = np.isfinite(matrix) & (matrix < threshold) & (np.tri(shape[1], dtype=bool) | (not causal))
            assert (mask.count, mask.fraction) == (kept.sum(), np.float32(kept.mean()))
            assert_array_equal(mask.pairs, np.argwhere(kept)[:capacity])
            assert_array_equal(mask.columns, np.argwhere(kept)[:capacity, 1])
            assert_array_equal(mask.energies, matrix[kept][:capacity])
            assert_array_equal(mask.row_starts, np.r_[0, kept.sum(1).cumsum()])
            assert_array_equal(
                np.flatnonzero(np.unpackbits(mask.bits.view(np.uint8), bitorder="little")), np.flatnonzero(kept)
            )


@pytest.mark.parametrize("size", [8, 7])
def test_map_values_outgrow_a_binding(device, size):
    limit = device.adapter.max_tensor_bytes
    if limit > 2**27:
        pytest.skip("this adapter's bindings are too large to outgrow cheaply")
    graph = random_graph(12, 10, 40, [size], ("dense",))
    unused = Maps.dense(np.zeros((limit // 4 // size**2 - 5, size, size), np.float32))
    try:
        sheaf = Sheaf(
            graph.x,
            graph.edges,
            [unused] + [m[0] for m in graph.maps],
            graph.edge_maps + len(unused),
            graph.weights,
            device,
        )
    except wgnn.Error as error:
        assert "over this adapter's limit" in str(error)
        pytest.skip("this adapter has too few bindings")
    check_energies(sheaf, graph)
    assert_within(sheaf.laplacian(), graph.product(), 16 * EPS * graph.product(magnitudes=True))


def test_repeats_compile_nothing_and_give_the_same_bits(device):
    sheaf, results = GRAPHS["mixed"]().on(device), []
    for _ in range(2):
        sheaf.evaluate("energy", "attention", "lanes", "laplacian")
        counters = device.counter("pipelines"), device.counter("buffers")
        results.append((counters, sheaf.laplacian().tobytes(), sheaf.attention_sums().tobytes()))
    assert results[0] == results[1]
