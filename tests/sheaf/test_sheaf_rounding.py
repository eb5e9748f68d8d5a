"""Numbers that are wider than float32 give the right energy, or are refused with the remedy."""

import numpy as np
import pytest

from wgnn import Maps, Sheaf

UTM, NOW, EDGE = 5_400_000.0, 1_700_000_000, [(0, 1)]
SPOILT = {
    "fixes 20 cm apart": {"states": [[UTM, 0], [UTM + 0.2, 0]]},
    "among fixes far apart": {"states": np.array([UTM, UTM + 0.2, UTM + 9e4]), "edges": [(1, 2), (0, 1)]},
    "clocks a minute apart": {"states": np.array([NOW, NOW + 60])},
    "nanoseconds": {"states": np.array([NOW * 10**9, (NOW + 30) * 10**9])},
    "degrees": {"states": [47.1, 47.100002]},
    "weighted degrees": {"states": [47.1, 47.100002, 0], "edges": [(0, 1), (0, 2)], "weights": [1e10, 1]},
    "a bias": {"states": [0, UTM], "maps": Maps.identity(1, [UTM + 0.2]), "edge_maps": [(0, -1)]},
    "a scale": {"states": [1.8e7, 1e7], "maps": Maps.diagonal([5 / 9]), "edge_maps": [(0, -1)]},
    "a scale that magnifies": {"states": [47.1, 47.100002], "maps": Maps.diagonal([[1e5], [1e5]])},
}


@pytest.mark.parametrize("name", SPOILT)
def test_what_float32_cannot_resolve_is_refused(device, name):
    with pytest.raises(ValueError, match="subtract a common origin"):
        Sheaf(**{"edges": EDGE} | SPOILT[name], device=device)


@pytest.mark.parametrize(
    ("parts", "energy"),
    [
        ({"states": [0.1, 0.3]}, 0.04),
        ({"states": [0.1 + 0.2, 0.3]}, 0),
        ({"states": [UTM + 0.1, UTM + 90_000.1]}, 8.1e9),
        ({"states": [UTM, UTM + 1]}, 1),
        ({"states": np.float32([UTM, UTM + 0.2])}, 0),
        ({"states": [UTM, UTM + 0.2, 1, 3], "edges": [(0, 1), (2, 3)], "weights": [0, 1]}, 4),
        ({"states": [68.9, 20.5], "maps": Maps.diagonal([5 / 9], [-160 / 9]), "edge_maps": [(0, -1)]}, 0),
    ],
)
def test_harmless_rounding_is_accepted(device, parts, energy):
    assert Sheaf(**{"edges": EDGE} | parts, device=device).energy() == pytest.approx(energy, rel=1e-4, abs=1e-9)


def test_a_refused_state_changes_nothing(device):
    sheaf = Sheaf([UTM, UTM + 2], EDGE, device=device)
    for change in (lambda: sheaf.set_state(1, UTM + 0.2), lambda: sheaf.set_states([UTM, UTM + 0.2])):
        with pytest.raises(ValueError, match="subtract a common origin"):
            change()
        assert sheaf.energy() == 4
    with pytest.raises(ValueError, match="too large for float32"):
        sheaf.set_state(0, 1e39)


def test_a_later_change_that_makes_rounding_matter_is_noticed(device):
    sheaf = Sheaf([UTM, UTM + 1000], EDGE, device=device)
    sheaf.edit(states=[UTM + 0.2], edges=[(0, 2)], weights=[0])
    assert sheaf.energy() == 1e6
    sheaf.set_weights([1], first=1)
    for result in (sheaf.energy, sheaf.summary, sheaf.update, lambda: sheaf.route([0]), lambda: sheaf.mask(1)):
        with pytest.raises(ValueError, match="edge 1: "):
            result()
    sheaf.edit(remove=[1])
    assert sheaf.energy() == 1e6
