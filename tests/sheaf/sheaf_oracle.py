"""Random sheaves, and their float64 oracle: every map as a padded matrix."""

from dataclasses import dataclass, field

import numpy as np

from wgnn import Maps, Sheaf

KINDS = ("identity", "diagonal", "projection", "dense", "triples", "csr")
EPS = 2.0**-23


def rounded(values):
    return np.asarray(values, np.float32).astype(np.float64)


def random_map(rng, kind, rows, columns, biased):
    """The map for the library, its matrix, the summed sizes of the entries given for each place, and its bias."""
    bias = rounded(rng.normal(size=rows)) if biased else None
    if kind in ("identity", "diagonal") and rows != columns:
        kind = "dense"
    count = {"dense": rows * columns, "triples": rng.integers(0, 2 * rows + 1), "csr": 2 * rows}.get(kind, rows)
    values = np.ones(count) if kind in ("identity", "projection") else rounded(rng.normal(size=count))
    i, j = np.arange(count), np.arange(count)
    if kind == "dense":
        i, j = np.divmod(i, columns)
    elif kind not in ("identity", "diagonal"):
        i, j = i if kind == "projection" else rng.integers(0, rows, count), rng.integers(0, columns, count)
    if kind == "csr":
        i = np.sort(i)
    made = {
        "identity": lambda: Maps.identity(rows, bias),
        "diagonal": lambda: Maps.diagonal(values, bias),
        "projection": lambda: Maps.projection(j, columns, bias),
        "dense": lambda: Maps.dense(values.reshape(rows, columns), bias),
        "triples": lambda: Maps.sparse((rows, columns), i, j, values, bias),
        "csr": lambda: Maps.csr((rows, columns), np.searchsorted(i, np.arange(rows + 1)), j, values, bias),
    }[kind]()
    matrix, sizes = np.zeros((2, rows, columns))
    np.add.at(matrix, (i, j), values)
    np.add.at(sizes, (i, j), np.abs(values))
    return made, matrix, sizes, np.zeros(rows) if bias is None else bias


@dataclass
class Graph:
    """x is [nodes, widest, channels], with zeros past each node's dimension."""

    dimensions: np.ndarray
    x: np.ndarray
    edges: np.ndarray
    weights: np.ndarray
    edge_maps: np.ndarray
    maps: list = field(default_factory=list)

    def on(self, device):
        states = [state[:d] for state, d in zip(self.x, self.dimensions, strict=True)]
        return Sheaf(states, self.edges, [m[0] for m in self.maps], self.edge_maps, self.weights, device)

    def packed(self, padded, sizes=None):
        sizes = self.dimensions if sizes is None else sizes
        return padded[np.arange(padded.shape[1]) < sizes[:, None]]

    def sides(self):
        """For each side of each edge its matrix, its entries' sizes and its bias, then each edge's dimension."""
        width = self.x.shape[1]
        height = max([width] + [len(m[1]) for m in self.maps])
        count = len(self.maps) + width + 1
        matrices, sizes = np.zeros((2, count, height, width))
        biases, rows = np.zeros((count, height)), np.zeros(count, int)
        identities = [(None, np.eye(d), np.eye(d), np.zeros(d)) for d in range(width + 1)]
        for number, (_, matrix, used, bias) in enumerate(self.maps + identities):
            k, d = matrix.shape
            matrices[number, :k, :d], sizes[number, :k, :d], biases[number, :k], rows[number] = matrix, used, bias, k
        which = np.where(self.edge_maps < 0, len(self.maps) + self.dimensions[self.edges], self.edge_maps)
        return matrices[which], sizes[which], biases[which], rows[which[:, 0]]

    def residuals(self, x=None, biased=True, magnitudes=False):
        """With magnitudes, the sums of the terms' sizes, which scale the rounding error."""
        matrices, sizes, biases, _ = self.sides()
        states = (self.x if x is None else x)[self.edges][:, :, None]
        terms = np.where(sizes[..., None] > 0, (sizes if magnitudes else matrices)[..., None] * states, 0)
        if magnitudes:
            return np.abs(terms).sum((1, 3)) + np.abs(biases).sum(1)[..., None]
        images = terms.sum(3) + biased * biases[..., None]
        return images[:, 0] - images[:, 1]

    def energies(self, x=None):
        return np.where(self.weights > 0, self.weights * (self.residuals(x) ** 2).sum((1, 2)), 0)

    def energy_bounds(self):
        size = self.residuals(magnitudes=True)
        bounds = 16 * EPS * self.weights * (size * (np.abs(self.residuals()) + EPS * size)).sum((1, 2))
        return np.where(self.weights > 0, bounds, 0)

    def at_nodes(self, per_edge):
        loops = self.edges[:, 0] == self.edges[:, 1]
        ends = np.concatenate([self.edges[:, 0], self.edges[~loops, 1]])
        return np.bincount(ends, np.concatenate([per_edge, per_edge[~loops]]), len(self.x))

    def product(self, x=None, biased=False, magnitudes=False):
        matrices, sizes, _, _ = self.sides()
        signed = sizes if magnitudes else matrices * np.array([1, -1])[:, None, None]
        weighted = self.weights[:, None, None] * self.residuals(x, biased, magnitudes)
        out = np.zeros_like(self.x)
        np.add.at(out, self.edges, signed.swapaxes(2, 3) @ weighted[:, None])
        return out

    def laplacian_matrix(self):
        """Over the padded rows of all the nodes."""
        matrices, (nodes, width, _) = self.sides()[0], self.x.shape
        coboundary = np.zeros((len(self.edges), matrices.shape[2], nodes, width))
        for e, (source, target) in enumerate(self.edges):
            coboundary[e, :, source] += matrices[e, 0]
            coboundary[e, :, target] -= matrices[e, 1]
        scaled = (np.sqrt(self.weights)[:, None, None, None] * coboundary).reshape(-1, nodes * width)
        return scaled.T @ scaled


def random_graph(seed, nodes, count, dimensions, kinds=KINDS, channels=1, hub=0, biased=True):
    """The last node is isolated, the first has `hub` more edges, and some edges are loops, parallel or weightless."""
    rng = np.random.default_rng(seed)
    sizes = rng.choice(dimensions, nodes)
    x = (
        rounded(rng.normal(size=(nodes, max(dimensions), channels)))
        * (np.arange(max(dimensions)) < sizes[:, None])[..., None]
    )
    edges = rng.integers(0, nodes - 1, (count + hub, 2))
    edges[np.arange(count, count + hub), rng.integers(0, 2, hub)] = 0
    edges[1::11, 1], edges[2] = edges[1::11, 0], edges[3]
    weights = rounded(rng.uniform(0.1, 2, len(edges)))
    weights[4::17] = 0
    graph = Graph(sizes, x, edges, weights, np.full(edges.shape, -1))
    if kinds:
        # A pool of maps for each pair of sizes, which the edges share.
        shapes = [(k, d) for k in dimensions for d in dimensions]
        for k, d in shapes:
            graph.maps += [random_map(rng, kinds[i % len(kinds)], k, d, biased and i % 5 < 2) for i in range(12)]
        heights = rng.integers(0, len(dimensions), len(edges))
        widths = np.argmax(sizes[edges][..., None] == np.array(dimensions), 2)
        graph.edge_maps = (heights[:, None] * len(dimensions) + widths) * 12 + rng.integers(0, 12, edges.shape)
        if "identity" in kinds:
            graph.edge_maps[(heights[:, None] == widths) & (rng.random(edges.shape) < 0.2)] = -1
    return graph


def assert_within(got, want, bound):
    """Where the expected value is not finite, the result must not be either."""
    got, want = np.ravel(got).astype(np.float64), np.ravel(want)
    assert got.shape == want.shape
    finite = np.isfinite(want)
    np.testing.assert_array_equal(np.isfinite(got), finite)
    allowed = (np.ravel(bound) + EPS * np.abs(want) + 1e-37)[finite]
    error = np.abs(got[finite] - want[finite])
    assert (error <= allowed).all(), f"the error is {np.max(error / allowed):.3g} times the bound"
