"""Fits the constants of the `registers` loop in src/kernels/gemm/cost_model.c to the times in results/tiles.csv.

`estimate` mirrors the C. The `coopmat` rows, whose constants stay as they are, give the clock.
"""

import csv
import re
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import least_squares

ROOT = Path(__file__).resolve().parents[1]
UNITS, UNIT_SHARED_BYTES, UNIT_REGISTERS = 132, 200_000, 65536  # An H100's or H200's.
FITTED = ("REGISTERS", "INT8")
LAUNCH_US = 2.5  # Of an empty dispatch, with its timestamp.
Floats = NDArray[np.float64]
Table = dict[str, Floats]


def read_constants(row: str) -> dict[str, float]:
    source = (ROOT / "src/kernels/gemm/cost_model.c").read_text()
    fields = source.split(f"{row}] = {{")[1].split("}")[0]
    return {name: float(value) for name, value in re.findall(r"\.(\w+) = ([\d.e-]+)", fields)}


def read_variants() -> dict[str, dict[str, float]]:
    """The rows of the table that are for tensor cores, by name."""
    source, variants = (ROOT / "src/kernels/gemm/variant.c").read_text(), {}
    pattern = r"LOOP_(COOPMAT|REGISTERS), \.tile = \{(\d+), (\d+), (\d+)\}, \.subgroup_tile = \{(\d+), (\d+)\}([^}]*)"
    for loop, *sizes, rest in re.findall(pattern, source):
        row = {"local_split_k": 1.0, "buffers": 1.0, "prefetch_depth": 1.0, "taps": 1.0, "latency": 1.0}
        row |= {name: float(value) for name, value in re.findall(r"\.(\w+) = ([\d.]+)", rest)}
        row |= dict(zip(("bm", "bn", "bk", "tm", "tn"), map(float, sizes), strict=True))
        name = "{}-{}x{}x{}-{}x{}".format(loop.lower(), *sizes) + "-taps" * (row["taps"] > 1)
        variants[name] = row | {"registers": float(loop == "REGISTERS")}
    return variants


def resident_groups(t: Table) -> Floats:
    threads = 32 * t["bm"] / t["tm"] * t["bn"] / t["tn"] * t["local_split_k"]
    sums, staged_n = t["bm"] * t["bn"] * t["local_split_k"], np.where(t["registers"], 0, t["bn"])
    fetched = t["prefetch_depth"] * (t["bm"] + t["taps"] * staged_n) * t["bk"] / 2
    own = 40 + (sums + fetched) / threads + 16 * np.minimum(t["taps"] * t["bk"] / 16 / t["local_split_k"], 4)
    own = np.where((threads == 256) & (own <= 180), np.minimum(own, 128), own)
    registers = threads * np.minimum(255, np.where(t["registers"], own, 40 + (1.4 * sums + fetched) / threads))
    tiles = t["bm"] * (t["bk"] / 8 + 1) + (staged_n > 0) * t["taps"] * t["bk"] * (staged_n / 8 + 1)
    waiting_sums = (staged_n > 0) * t["local_split_k"] * t["bm"] / t["tm"] * 16 * (t["bn"] / 4 + 2)
    shared = 16 * np.maximum(t["buffers"] * tiles, waiting_sums)
    return np.maximum(1, np.floor(np.minimum(np.minimum(UNIT_REGISTERS / registers, 32), UNIT_SHARED_BYTES / shared)))


def soft_maximum(busy: Floats, waiting: Floats) -> Floats:
    return np.asarray(np.cbrt(busy**3 + waiting**3))


def estimate(t: Table, c: dict[str, float]) -> Floats:
    depth, step_depth = t["k"] / t["taps"], t["bk"] * (1 + t["int8"])
    steps = np.ceil(np.ceil(depth / t["split_k"]) / step_depth)
    splits = np.ceil(depth / (steps * step_depth))
    rows = t["m"] + np.where(t["taps"] > 1, t["m"] // np.maximum(t["line"], 1), 0)
    groups = np.ceil(np.ceil(rows / (t["bm"] - t["taps"] + 1)) * np.ceil(t["n"] / t["bn"]) * splits / UNITS)
    resident, outputs = resident_groups(t), t["bm"] * t["bn"]
    multiplies = t["taps"] * outputs * (c["multiply"] + c["read"] / t["tm"] + c["read"] / t["tn"])
    addressing = c["window"] * t["windowed"] + c["scatter"] * t["scattered"]
    fetches = (t["bm"] + t["taps"] * t["bn"]) * c["fetch"] + t["bm"] * addressing
    decoding = t["quantised"] * t["bm"] / t["tm"] * t["bn"] * c.get("decode", 0)
    step, residual = t["bk"] * (t["cost"] * (multiplies + fetches) + decoding), t["residual"] * (splits == 1)
    finish = outputs * c["finish"] * (1 + 0.5 * residual + 0.25 * (t["local_split_k"] - 1))
    work, passes = steps * step + finish, t["tm"] / 16 * (c["pass"] + c["operand"] * residual)
    life = t["latency"] * (c["start"] + steps * (c["wait"] / t["prefetch_depth"] + c["alone"] * step) + finish + passes)
    waves, rest = groups / resident, groups % resident
    overlapping = soft_maximum(groups * work, np.maximum(1, (np.ceil(waves) + waves) / 2) * life)
    in_step = np.floor(waves) * soft_maximum(resident * work, life) + (rest > 0) * soft_maximum(rest * work, life)
    split_k_sum = (splits > 1) * (c["sum"] + c["sum_each"] * t["m"] * t["n"] * splits / UNITS)
    return np.asarray(np.where(t["registers"], in_step, overlapping) + split_k_sum)


def read_times(variants: dict[str, dict[str, float]]) -> Table:
    rows = []
    with (ROOT / "bench/results/tiles.csv").open() as file:
        for row in csv.DictReader(file):
            if (name := row.pop("variant")) in variants:
                numbers = {field: float(value) for field, value in row.items()}
                rows.append(numbers | variants[name] | {"index": list(variants).index(name)})
    return {field: np.array([row[field] for row in rows]) for field in rows[0]}


def main() -> None:
    variants = read_variants()
    table = read_times(variants)
    ours, index = table["registers"] > 0, table["index"].astype(int)
    staged, starts = estimate(table, read_constants("COOPMAT")), [read_constants(row) for row in FITTED]

    # Only rows that came close matter to the choice, so the others count for less.
    sizes = [
        table[field] for field in ("m", "n", "k", "line", "windowed", "scattered", "residual", "int8", "quantised")
    ]
    shape = np.unique(sizes, axis=1, return_inverse=True)[1].ravel()
    best = np.array([table["us"][shape == i].min() for i in range(shape.max() + 1)])
    weight = (best[shape] / table["us"]) ** 2
    clock = float(np.median((table["us"][~ours] - LAUNCH_US) / staged[~ours]))

    def unpack(x: Floats) -> tuple[list[dict[str, float]], Floats]:
        values = iter(np.exp(x))
        return [{name: next(values) for name in start} for start in starts], np.reshape([*values], (-1, 2))

    def predicted(x: Floats) -> Floats:
        constants, factors = unpack(x)
        t = table | {"cost": factors[index, 0], "latency": factors[index, 1]}
        fitted = np.where(t["int8"], estimate(t, constants[1]), estimate(t, constants[0]))
        return np.asarray(np.where(ours, fitted, staged) * clock + LAUNCH_US)

    def errors(x: Floats) -> Floats:
        """An error that all the variants of a shape share changes no choice, so most of it is forgiven."""
        error = np.log(predicted(x) / table["us"])
        common = np.bincount(shape, weight**2 * error) / np.bincount(shape, weight**2)
        return np.concatenate([weight * (error - 0.8 * common[shape]), 0.1 * (x - first)])

    first = np.log([*starts[0].values(), *starts[1].values(), *np.ones(2 * len(variants))])
    fit = least_squares(errors, first, loss="soft_l1", f_scale=0.05, max_nfev=50).x
    constants, factors = unpack(fit)
    for row, costs in zip(FITTED, constants, strict=True):
        print(f"{row}:", ", ".join(f".{name} = {value:.3g}" for name, value in costs.items()))
    for (name, variant), (cost, latency) in zip(variants.items(), factors, strict=True):
        if variant["registers"]:
            print(f"{name}: .cost = {cost:.2f}, .latency = {latency:.2f}")
    guesses = predicted(fit)
    chosen = np.array([table["us"][shape == i][guesses[shape == i].argmin()] for i in range(len(best))])
    print(f"The choice takes {np.exp(np.log(chosen / best).mean()):.3f} of the best time on {len(best)} shapes.")


if __name__ == "__main__":
    main()
