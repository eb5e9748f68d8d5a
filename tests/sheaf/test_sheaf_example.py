"""A sheaf of five nodes with every kind of map, against figures worked out beforehand; then the edge cases."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import wgnn
from wgnn import Maps, Sheaf

STATES = [[1, 2], [1, 2.25], [0.5, -1, 1.5], [1, 2.5], [7]]
EDGES = [(0, 1), (0, 2), (1, 2), (2, 2), (1, 3)]
EDGE_MAPS = [(-1, -1), (0, 1), (2, 3), (4, 5), (-1, -1)]
MAPS = [
    Maps.diagonal([2, 0.5]),
    Maps.projection([2, 0], 3),
    Maps.dense([[1, -1]], bias=[0.25]),
    Maps.sparse((1, 3), [0, 0], [1, 2], [2, 2]),
    Maps.projection([[0], [2]], 3),
]
PARTS = {"states": STATES, "edges": EDGES, "maps": MAPS, "edge_maps": EDGE_MAPS, "weights": [1, 2, 0.5, 0.25, 1]}


@pytest.fixture
def sheaf(device):
    return Sheaf(**PARTS, device=device)


def close(got, want):
    assert_allclose(got, want, atol=2e-6, rtol=0)


def test_energies(sheaf):
    close(sheaf.residuals(), [0, -0.25, 0.5, 0.5, -2, -1, 0, -0.25])
    close(sheaf.edge_energies(), [0.0625, 1, 2, 0.25, 0.0625])
    close(sheaf.local_energies(), [1.0625, 2.125, 3.25, 0.0625, 0])
    assert sheaf.energy() == 3.375
    close(list(vars(sheaf.summary()).values()), [0.0625, 2, 0.675, 0.747287, 0.25])
    assert sheaf.above(0.25).tolist() == [1, 2]
    assert sheaf.mask(0.25).columns.tolist() == [0, 4]
    close(sheaf.scope_sums([0, 2, 2, 0, 0]), [0.375, 0, 3])
    top = sheaf.top(9)
    assert top[["edge", "source", "target", "rank"]].tolist() == [
        (e, *EDGES[e], i + 1) for i, e in enumerate([2, 1, 3, 0, 4])
    ]
    close(top["share"], np.array([2, 1, 0.25, 0.0625, 0.0625]) / 3.375)
    assert sheaf.top(4)["edge"].tolist() == [2, 1, 3, 0]


def test_attention(sheaf):
    records = sheaf.attention()
    assert records[["edge", "source", "target"]].tolist() == [(e, *ends) for e, ends in enumerate(EDGES)]
    close(records["weight"], [0.939413, 0.367879, 0.135335, 0.778801, 0.939413])
    close(records["attention"], [0.718594, 0.281406, 0.125923, 1, 0.874077])
    close(sheaf.attention_sums(), [1.307293, 1.074748, 0.778801, 0, 0])
    close(sheaf.attention(threshold=1)["attention"], [0.718594, 0.281406, 0, 1, 1])
    assert sheaf.attention(threshold=0.2)["attention"].tolist() == [1, 0, 0, 0, 1]
    close(sheaf.attention(2, 0.2)["score"], [-0.125, -2, -4, -0.5, -0.125])
    close(sheaf.attention(0)["attention"], [0.5, 0.5, 0.5, 1, 0.5])
    close(sheaf.attention(1e30)["attention"], [1, 0, 0, 1, 1])


def test_routing(sheaf):
    decisions = sheaf.route(range(5), ids=[9, 8, 7, 6, 5])
    exact = decisions[["token_id", "lane", "high_edges", "max_edge_energy", "escalation_reason"]].tolist()
    assert exact == [(9, 3, 1, 1, 0), (8, 3, 1, 2, 2), (7, 3, 3, 2, 1), (6, 1, 0, 0.0625, 0), (5, 0, 0, 0, 0)]
    close(decisions["confidence"], [0.625, 1, 1, 0.375, 0.1])
    close(sheaf.lanes(), [[1, 1, 0, 3], [0, 0.0625, 0, 6.4375]])
    on_the_line = sheaf.route([3, 3, 1], thresholds=[0.0625, 2, 3], high=0.0625)
    assert on_the_line[["lane", "high_edges", "escalation_reason"]].tolist() == [(1, 0, 0), (1, 0, 0), (2, 1, 0)]
    assert len(sheaf.route([])) == 0
    assert_array_equal(sheaf.lanes(), 0)


def test_operators(sheaf):
    close(sheaf.laplacian(), [2, 0.25, -1.125, 1.125, -1.25, 2.25, 1.5, 0, 0.25, 0])
    close(sheaf.gradient(), [2, 0.25, -1, 1, -1.25, 2, 1.25, 0, 0.25, 0])
    augmented = [-0.416569, 0.210939, -0.055238, -0.119835, -0.417079, 0.225138, 0.508387, 0.057567, 0.365626, 0]
    close(sheaf.laplacian("augmented"), augmented)
    close(sheaf.diffuse(1, step=0.05).energy, 2.219297)
    close(sheaf.states(), [0.9, 1.9875, 1.05, 2.2, 0.5625, -1.1, 1.4375, 1, 2.4875, 7])
    close(sheaf.diffuse(1).step, 1 / 14)
    sheaf.set_states(STATES)
    solution = sheaf.extend([0, 3])
    assert solution.converged
    close(solution.energy, 0.325)
    assert_allclose(sheaf.states(), [1, 2, 1, 2.25, 1.1, -2.4, 1.9, 1, 2.5, 7], atol=1e-5)


def test_update(sheaf):
    assert vars(sheaf.update()) == {"old_energy": 0, "new_energy": 3.375, "recomputed": 5}
    sheaf.set_state(1, [1, 2])
    assert vars(sheaf.update()) == {"old_energy": 3.375, "new_energy": 3.03125, "recomputed": 5}
    close(sheaf.edge_energies(), [0, 1, 1.53125, 0.25, 0.25])
    sheaf.set_state(3, [1, 2])
    assert vars(sheaf.update()) == {"old_energy": 3.03125, "new_energy": 2.78125, "recomputed": 1}
    sheaf.set_state(4, [0])
    assert vars(sheaf.update()) == {"old_energy": 2.78125, "new_energy": 2.78125, "recomputed": 0}


@pytest.mark.parametrize("nodes", [0, 3])
def test_no_edges(device, nodes):
    sheaf = Sheaf(np.ones((nodes, 2)), [], device=device)
    assert sheaf.energy() == 0 and not any(vars(sheaf.summary()).values())
    assert sheaf.local_energies().tolist() == sheaf.attention_sums().tolist() == [0] * nodes
    assert len(sheaf.attention()) == len(sheaf.top(3)) == len(sheaf.above(0)) == sheaf.mask(1).count == 0
    assert sheaf.route(range(nodes))["lane"].tolist() == [0] * nodes
    assert not sheaf.laplacian("normalized").any() and not sheaf.scope_sums([], 2).any()
    assert sheaf.diffuse().converged and sheaf.extend([], ceiling=1).converged
    assert (sheaf.states() == 1).all()


@pytest.mark.parametrize("dimension", [1, 4])
def test_a_small_weight_keeps_a_large_residual_finite(device, dimension):
    sheaf = Sheaf(1e25 * np.eye(2, dimension, -1), [(0, 1)] * 3, weights=[0, 1e-20, 1], device=device)
    assert_allclose(sheaf.edge_energies(), [0, 1e30, np.inf], rtol=1e-6)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"edges": [*EDGES[:4], (1, 5)]}, "edge 4: its target is node 5, out of range"),
        ({"edges": [*EDGES[:4], (-1, 3)]}, "edge 4: -1 is out of range"),
        ({"edges": [*EDGES[:4], (1, 4)]}, "edge 4: its source maps to dimension 2, but its target to 1"),
        ({"edge_maps": [(6, -1), *EDGE_MAPS[1:]]}, "edge 0: its source map is 6, out of range"),
        ({"edge_maps": [(1, -1), *EDGE_MAPS[1:]]}, "edge 0: its source map takes dimension 3, but node 0 has"),
        ({"weights": [1, 1, -1, 1, 1]}, "edge 2: the weight is -1"),
        ({"weights": [1, 1, 1, np.nan, 1]}, "edge 3: the weight is"),
        ({"maps": [Maps.diagonal([2, np.inf]), *MAPS[1:]]}, "edge 1: map 0: its value 1 is not finite"),
        ({"maps": [*MAPS[:4], Maps.projection([[0], [3]], 3)]}, r"edge 3: map 5: the entry at \(0, 3\) is out of"),
        ({"maps": [*MAPS, Maps.csr((2, 2), [0, 2, 1], [0], [1])]}, "map 6: its row pointers"),
        ({"maps": [*MAPS, Maps.sparse((2, 2), [2], [0], [1])]}, r"map 6: the entry at \(2, 0\)"),
        ({"states": [*STATES[:4], []]}, "node 4 has dimension 0"),
        ({"weights": [1]}, "weights has the shape"),
    ],
)
def test_a_bad_graph_is_refused(device, change, message):
    with pytest.raises((wgnn.Error, ValueError), match=message):
        Sheaf(**PARTS | change, device=device)


def test_a_refused_call_changes_nothing(sheaf):
    for refused, message in [
        (lambda: sheaf.route([0, 5]), "token 1: its node is 5"),
        (lambda: sheaf.route([0], thresholds=[0.1, 0.1, 1]), "increasing"),
        (lambda: sheaf.attention(-1), "beta is -1"),
        (lambda: sheaf.set_weights([5, -1], 1), "edge 2: the weight is -1"),
        (lambda: sheaf.set_weights([5, 5], 4), "out of range"),
        (lambda: sheaf.set_map_values([9, np.nan], 3), "edge 2: map 2: its value 2"),
        (lambda: sheaf.set_state(2, [1, 2]), "expected \\(3,\\)"),
        (lambda: sheaf.scope_sums([0, 0, 2, 0, 0], 2), "edge 2: its label is 2"),
        (lambda: sheaf.edit(remove=[0], edges=[(0, 2)]), "edge 4: its source maps to dimension 2"),
        (lambda: sheaf.edit(remove=[5]), "edge 5 is out of range"),
        (lambda: sheaf.extend([5]), "pinned holds 5"),
        (lambda: sheaf.extend([0], ceiling=0), "ceiling"),
        (lambda: sheaf.diffuse(step=-1), "the step is -1"),
    ]:
        with pytest.raises((wgnn.Error, ValueError), match=message):
            refused()
        sheaf.evaluate("energy")
        assert sheaf.energy() == 3.375
