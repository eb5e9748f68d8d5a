"""Cellular sheaves: how far the vectors on a graph's nodes disagree across its edges."""

from wgnn.sheaf._maps import Maps
from wgnn.sheaf._masks import Mask, energy_masks
from wgnn.sheaf._pose_graph import PoseGraph, PoseSolution
from wgnn.sheaf._results import Change, Solution, Summary
from wgnn.sheaf._sheaf import Sheaf

__all__ = ["Change", "Maps", "Mask", "PoseGraph", "PoseSolution", "Sheaf", "Solution", "Summary", "energy_masks"]
