"""Fits the constants of the `registers` loop in src/kernels/gemm/cost_model.c to the times in results/tiles.csv.

`estimate` mirrors the C. The `coopmat` rows, whose constants stay as they are, give the clock and the time of a launch.
"""

import csv
import re
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import least_squares

ROOT = Path(__file__).resolve().parents[1]
UNITS, UNIT_SHARED_BYTES, UNIT_REGISTERS = 132, 200_000, 65536  # An H100's or H200's.
Floats = NDArray[np.float64]
Table = dict[str, Floats]


def read_constants(loop: str) -> dict[str, float]:
    source = (ROOT / "src/kernels/gemm/cost_model.c").read_text()
    fields = source.split(f"[WGNN_LOOP_{loop}] = {{")[1].split("}")[0]
    return {name: float(value) for name, value in re.findall(r"\.(\w+) = ([\d.e-]+)", fields)}


def read_variants() -> dict[str, dict[str, float]]:
    """The rows of the table that are for tensor cores, by name."""
    source, variants = (ROOT / "src/kernels/gemm/variant.c").read_text(), {}
    pattern = r"LOOP_(COOPMAT|REGISTERS), \.tile = \{(\d+), (\d+), (\d+)\}, \.subgroup_tile = \{(\d+), (\d+)\}([^}]*)"
    for loop, *sizes, rest in re.findall(pattern, source):
        row = {"local_split_k": 1.0, "buffers": 1.0, "prefetch_depth": 1.0, "taps": 1.0}
        row |= {name: float(value) for name, value in re.findall(r"\.(\w+) = ([\d.]+)", rest)}
        row |= dict(zip(("bm", "bn", "bk", "tm", "tn"), map(float, sizes), strict=True))
        name = "{}-{}x{}x{}-{}x{}".format(loop.lower(), *sizes) + "-taps" * (row["taps"] > 1)
        variants[name] = row | {"registers": float(loop == "REGISTERS")}
    return variants


def resident_groups(t: Table) -> Floats:
    threads = 32 * t["bm"] / t["tm"] * t["bn"] / t["tn"] * t["local_split_k"]
    sums, staged_n = t["bm"] * t["bn"] * t["local_split_k"], np.where(t["registers"], 0, t["bn"])
    fetched = t["prefetch_depth"] * (t["bm"] + t["taps"] * staged_n) * t["bk"] / 2
    registers = np.minimum(255 * threads, 40 * threads + 1.4 * sums + fetched)
    tiles = t["bm"] * (t["bk"] / 8 + 1) + (staged_n > 0) * t["taps"] * t["bk"] * (staged_n / 8 + 1)
    waiting_sums = (staged_n > 0) * t["local_split_k"] * t["bm"] / t["tm"] * 16 * (t["bn"] / 4 + 2)
    shared = 16 * np.maximum(t["buffers"] * tiles, waiting_sums)
    return np.maximum(1, np.floor(np.minimum(np.minimum(UNIT_REGISTERS / registers, 32), UNIT_SHARED_BYTES / shared)))


def estimate(t: Table, c: dict[str, float]) -> Floats:
    steps = np.ceil(np.ceil(t["k"] / t["taps"] / t["split_k"]) / t["bk"])
    splits = np.ceil(t["k"] / t["taps"] / (steps * t["bk"]))
    rows = t["m"] + np.where(t["taps"] > 1, t["m"] // np.maximum(t["line"], 1), 0)
    groups = np.ceil(np.ceil(rows / (t["bm"] - t["taps"] + 1)) * np.ceil(t["n"] / t["bn"]) * splits / UNITS)
    waves, outputs = groups / resident_groups(t), t["bm"] * t["bn"]
    multiplies = t["taps"] * outputs * (c["multiply"] + c["read"] / t["tm"] + c["read"] / t["tn"])
    fetches = (t["bm"] + t["taps"] * t["bn"]) * c["fetch"] + t["bm"] * c["window"] * t["windowed"]
    step, residual = t["cost"] * t["bk"] * (multiplies + fetches), t["residual"] * (splits == 1)
    finish = outputs * c["finish"] * (1 + 0.5 * residual + 0.25 * (t["local_split_k"] - 1))
    busy, passes = groups * (steps * step + finish), t["tm"] / 16
    life = c["start"] + steps * (c["wait"] / t["prefetch_depth"] + c["alone"] * step) + finish
    waiting = np.maximum(1, (np.ceil(waves) + waves) / 2) * (life + passes * (c["pass"] + c["operand"] * residual))
    split_k_sum = (splits > 1) * (c["sum"] + c["sum_each"] * t["m"] * t["n"] * splits / UNITS)
    return np.asarray(np.cbrt(busy**3 + waiting**3) + split_k_sum)


def main() -> None:
    variants, rows = read_variants(), []
    with (ROOT / "bench/results/tiles.csv").open() as file:
        for row in csv.DictReader(file):
            if (name := row.pop("variant")) in variants:
                numbers = {field: float(value) for field, value in row.items()}
                rows.append(numbers | variants[name] | {"index": list(variants).index(name)})
    table = {field: np.array([row[field] for row in rows]) for field in rows[0]}
    ours, index = table["registers"] > 0, table["index"].astype(int)
    staged, start = estimate(table, read_constants("COOPMAT")), read_constants("REGISTERS")

    # Only rows that came close matter to the choice, so the others count for less.
    shapes = np.unique([table[f] for f in ("m", "n", "k", "line", "windowed", "residual")], axis=1, return_inverse=True)
    shape = shapes[1].ravel()
    best = np.array([table["us"][shape == i].min() for i in range(shape.max() + 1)])
    weight = (best[shape] / table["us"]) ** 2
    clock = least_squares(lambda x: (weight * np.log((staged * x[0] + x[1]) / table["us"]))[~ours], [5e-4, 1]).x

    def unpack(x: Floats) -> tuple[dict[str, float], Floats]:
        return dict(zip(start, np.exp(x), strict=False)), np.exp(x[len(start) :])

    def predicted(x: Floats) -> Floats:
        constants, costs = unpack(x)
        return np.asarray(
            np.where(ours, estimate(table | {"cost": costs[index]}, constants), staged) * clock[0] + clock[1]
        )

    first = np.log([*start.values(), *np.ones(len(variants))])
    fit = least_squares(lambda x: [*(weight * np.log(predicted(x) / table["us"]))[ours], *0.1 * (x - first)], first).x
    constants, costs = unpack(fit)
    print(", ".join(f".{name} = {value:.3g}" for name, value in constants.items()))
    for (name, variant), cost in zip(variants.items(), costs, strict=True):
        if variant["registers"]:
            print(f"{name}: .cost = {cost:.2f}")
    guesses = predicted(fit)
    chosen = np.array([table["us"][shape == i][guesses[shape == i].argmin()] for i in range(len(best))])
    print(f"The choice takes {np.exp(np.log(chosen / best).mean()):.3f} of the best time on {len(best)} shapes.")


if __name__ == "__main__":
    main()
