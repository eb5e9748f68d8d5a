"""Makes pose graphs as g2o text, and evaluates and solves them in float64."""

import os
from dataclasses import dataclass
from pathlib import Path

import numpy as np

PUBLISHED = Path(os.environ.get("WGNN_POSE_GRAPHS", Path(__file__).resolve().parents[3] / "shared/data/sheaf"))


def turn(values):
    """The matrix of an angle, or of a quaternion x, y, z, w."""
    if len(values) == 1:
        return np.array([[np.cos(values[0]), -np.sin(values[0])], [np.sin(values[0]), np.cos(values[0])]])
    *axis, w = np.array(values) / np.linalg.norm(values)
    cross = np.cross(np.eye(3), axis)
    return np.eye(3) + 2 * w * cross + 2 * cross @ cross


def angles(rotation):
    """The inverse of turn, for less than half a turn in three dimensions."""
    if len(rotation) == 2:
        return [np.arctan2(rotation[1, 0], rotation[0, 0])]
    skew = rotation - rotation.T
    return [skew[2, 1], skew[0, 2], skew[1, 0], 1 + np.trace(rotation)]


def record(kind, ids, rotation, position, information=()):
    upper = np.array(information)[np.triu_indices(len(information))] if len(information) else ()
    tag = kind + ("_SE2" if len(position) == 2 else "_SE3:QUAT")
    return " ".join([tag, *map(str, ids), *(f"{value:.9g}" for value in (*position, *angles(rotation), *upper))])


@dataclass
class Edge:
    source: int
    target: int
    rotation: np.ndarray
    position: np.ndarray
    kappa: float
    nu: float
    information: np.ndarray


def parse(text):
    """The poses and the edges of tidy text whose ids count from 0."""
    poses, edges = [], []
    for tag, *fields in map(str.split, text.splitlines()):
        p, size = (2, 3) if tag.endswith("SE2") else (3, 7)
        ids = 1 + tag.startswith("EDGE")
        values = np.array(fields[ids:], float)
        pose = turn(values[p:size]), values[:p]
        if ids == 1:
            poses.append(pose)
            continue
        information = np.zeros((3 * p - 3, 3 * p - 3))
        information[np.triu_indices(3 * p - 3)] = values[size:]
        information += np.triu(information, 1).T
        spread = [np.trace(np.linalg.inv(block)) for block in (information[p:, p:], information[:p, :p])]
        precisions = (1 if p == 2 else 1.5) / spread[0], p / spread[1]
        edges.append(Edge(int(fields[0]), int(fields[1]), *pose, *precisions, information))
    return poses, edges


def energies(poses, edges):
    found = []
    for e in edges:
        (first, here), (second, there) = poses[e.source], poses[e.target]
        found.append(
            e.kappa * np.sum((first @ e.rotation - second) ** 2)
            + e.nu * np.sum((here + first @ e.position - there) ** 2)
        )
    return np.array(found)


def logarithm(rotation):
    if len(rotation) == 2:
        return np.array(angles(rotation))
    *axis, w = angles(rotation)
    length = np.linalg.norm(axis)
    return np.array(axis) * (2 * np.arctan2(length, w) / length if length else 0)


def chi2(poses, edges):
    found = []
    for e in edges:
        (first, here), (second, there) = poses[e.source], poses[e.target]
        miss = e.rotation.T @ (first.T @ (there - here) - e.position)
        error = np.r_[miss, logarithm(e.rotation.T @ first.T @ second)]
        found.append(error @ e.information @ error)
    return np.array(found)


def chordal(count, edges):
    p = len(edges[0].position)
    turns, steps = np.zeros((len(edges), p, count, p)), np.zeros((len(edges), count))
    for i, e in enumerate(edges):
        turns[i, :, e.source] += e.kappa**0.5 * e.rotation.T
        turns[i, :, e.target] -= e.kappa**0.5 * np.eye(p)
        steps[i, [e.source, e.target]] = -(e.nu**0.5), e.nu**0.5
    turns = turns.reshape(-1, count * p)
    relaxed = np.vstack([np.eye(p), np.linalg.lstsq(turns[:, p:], -turns[:, :p])[0]]).reshape(count, p, p)
    left, _, right = np.linalg.svd(relaxed.swapaxes(1, 2))
    left[..., -1] *= np.linalg.det(left @ right)[:, None]
    rotations = left @ right
    moves = np.array([e.nu**0.5 * rotations[e.source] @ e.position for e in edges])
    return list(zip(rotations, np.vstack([np.zeros(p), np.linalg.lstsq(steps[:, 1:], moves)[0]]), strict=True))


def laps(dimension, lap=30, false=0, seed=0):
    """Three noisy laps of a lobed track, each tied to the one before; then `false` edges that join far places."""
    rng, count = np.random.default_rng(seed), 3 * lap

    def jitter(size):
        return turn([*rng.normal(size=3) * size / 2, 1] if dimension == 3 else rng.normal(size=1) * size)

    poses = []
    for angle in 2 * np.pi * np.arange(count) / lap:
        radius, heading = 14 + 3 * np.cos(3 * angle) + angle / 5, np.eye(dimension)
        heading[:2, :2] = turn([angle + 1.5])
        position = np.array([1.4 * radius * np.cos(angle), 0.8 * radius * np.sin(angle), angle / 3])
        poses.append((heading @ jitter(0.1), position[:dimension]))
    lines = [record("VERTEX", [i], *pose) for i, pose in enumerate(poses)]
    pairs = [(i, i + 1) for i in range(count - 1)] + [(i, i - lap) for i in range(lap, count, 2)]
    lies = [(i, (i + lap + rng.integers(lap // 4, lap // 2)) % count) for i in rng.choice(count, false, replace=False)]
    for i, j in pairs + lies:
        root = np.eye(3 * dimension - 3) + rng.normal(size=(3 * dimension - 3,) * 2) * 0.1
        root *= np.where(np.arange(len(root)) < dimension, 20, 60)[:, None]
        (first, here), (second, there) = poses[i], poses[i if (i, j) in lies else j]
        measured = first.T @ second @ jitter(0.005), first.T @ (there - here) + rng.normal(size=dimension) * 0.02
        lines.append(record("EDGE", [i, j], *measured, root @ root.T))
    return "\n".join(lines) + "\n"


def spoil(text):
    """Appends 100 edges that call two far poses the same, with the median precisions of the loop closures."""
    poses, edges = parse(text)
    n, p = len(poses), len(poses[0][1])
    kappa, nu = np.median([(e.kappa, e.nu) for e in edges if abs(e.source - e.target) != 1], axis=0)
    information = np.diag([nu] * p + ([kappa] if p == 2 else [2 * kappa] * 3))
    for j in range(100):
        u = (7919 * j + 13) % n
        text += (
            record("EDGE", [u, (u + 2 + (104729 * j + n // 2) % (n - 3)) % n], np.eye(p), np.zeros(p), information)
            + "\n"
        )
    return text
