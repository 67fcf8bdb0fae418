#!/usr/bin/env python3
"""Replays a job trace under our defaults and under every baseline, in a plentiful and a scarce cloud.

Prints the figures as Markdown, and fails unless our waste is at most half that of the best idle
timeout with the same mean wait. Run scripts/build first.
"""

import argparse
import csv
import json
import math
import random
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

Figures = dict[str, Any]
Row = dict[str, str]

CLOUDS = {"Plentiful": "0", "Scarce": "1h"}
TARGET = 0.5
SERIES = {
    "idle timeout, exact shapes": "#1f6fb2",
    "idle timeout, largest shape": "#c2660a",
    "machine per job": "#6b6b6b",
}
OURS = "#14803c"

SITE = """
install_id = "compare"
[cloud.google]
kind = "gce"
project = "unused"
credentials = "unused"
"""
# CPUs, memory and max_machines are ample, so that only GPUs decide. All else is the default.
POOL = """
[pool.g{gpus}]
cpus = {cpus}
memory = "{cpus}0G"
gpu = "gpu"
gpus = {gpus}
max_machines = 1000
rate = 2.50
[pool.g{gpus}.semi_static]
"""
SOURCE = """
[[pool.g{gpus}.source]]
name = "g{gpus}-{kind}"
cloud = "google"
kind = "{kind}"
zones = ["us-central1-a"]
template = "unused"
price = {price}
"""


def config_text() -> str:
    text = SITE
    for gpus in (1, 2, 4, 8):
        text += POOL.format(gpus=gpus, cpus=32 * gpus)
        for kind in ("dws", "on-demand"):
            text += SOURCE.format(gpus=gpus, kind=kind, price=2 * gpus)
    return text


def simulate(scapacity: Path, config: Path, trace: Path, seed: int) -> dict[str, Figures]:
    results = {}
    for cloud, delay in CLOUDS.items():
        command = [scapacity, "simulate", "--config", config, "--input", trace, "--compare"]
        options = ["--boot", "3m", "--queue-delay", delay, "--seed", str(seed), "--json"]
        run = subprocess.run([*map(str, command), *options], stdout=subprocess.PIPE, check=False)
        if run.returncode != 0:
            sys.exit(run.returncode)
        results[cloud] = json.loads(run.stdout)
        if "baselines" not in results[cloud]:
            sys.exit(f"{trace} has no GPU job that fits a pool")
    return results


def resamples(rows: list[Row], seed: int) -> Iterator[tuple[str, list[Row]]]:
    """Other sites, made from this one: smaller, busier, less bursty, or with other users."""
    chance = random.Random(seed)
    span = max(int(row["submit_s"]) for row in rows) + 1
    users = sorted({row["user"] for row in rows})
    chosen = set(chance.sample(users, len(users) // 2))
    shifts = {user: chance.randrange(span) for user in users}

    def shifted(period: int) -> list[Row]:
        return [r | {"submit_s": str((int(r["submit_s"]) + shifts[r["user"]]) % period)} for r in rows]

    yield "First half of the jobs", rows[: len(rows) // 2]
    yield "Second half", rows[len(rows) // 2 :]
    yield "Half of the users", [row for row in rows if row["user"] in chosen]
    yield "The other users", [row for row in rows if row["user"] not in chosen]
    yield "One-node jobs only", [row for row in rows if row["nodes"] == "1"]
    yield "Each user shifted in time", shifted(span)
    yield "The same, four times as busy", shifted(span // 4 + 1)
    yield "Every job at a random time", [r | {"submit_s": str(chance.randrange(span))} for r in rows]


def share_of_baseline(ours: Figures) -> float:
    """0 if no timeout waits as little."""
    best = ours["timeout_waste_percent"]
    return float(ours["waste_percent"] / best) if best else 0.0


def point(figures: Figures) -> str:
    return f"{figures['waste_percent']:.2f}% | {figures['mean_wait']:,.0f} s"


def verdict_row(name: str, results: dict[str, Figures]) -> str:
    cells = [name]
    for ours in results.values():
        best = ours["timeout_waste_percent"]
        versus = f"{best:.2f}% | {share_of_baseline(ours):.2f}" if best else "none | -"
        cells.append(f"{point(ours)} | {versus}")
    return f"| {' | '.join(cells)} |"


def minutes(seconds: int) -> str:
    return f"{seconds // 3600}h" if seconds % 3600 == 0 else f"{seconds // 60}m"


def print_baselines(results: dict[str, Figures]) -> None:
    print("| Policy | Plentiful: waste | Mean wait | Scarce: waste | Mean wait |")
    print("|---|--:|--:|--:|--:|")
    print(f"| Our defaults | {' | '.join(map(point, results.values()))} |")
    for rows in zip(*(ours["baselines"] for ours in results.values())):
        name = rows[0]["policy"].capitalize()
        name += f", {minutes(rows[0]['timeout'])}" if "timeout" in rows[0] else ""
        name += f" of {rows[0]['machines']}" if "machines" in rows[0] else ""
        print(f"| {name} | {' | '.join(map(point, rows))} |")


def text(x: float, y: float, words: str, anchor: str = "middle", colour: str = "#222") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" text-anchor="{anchor}" fill="{colour}">{words}</text>'


def panel(title: str, ours: Figures, left: int) -> Iterator[str]:
    """Waste against wait, both on log scales."""
    top, width, height = 35, 370, 290
    drawn = [row for row in ours["baselines"] if row["policy"] in SERIES] + [ours]

    def axis(key: str) -> list[float]:
        values = [max(row[key], 0.1) for row in drawn]
        ticks = [m * 10.0**e for e in range(-1, 9) for m in (1, 2, 5)]
        low = max(tick for tick in ticks if tick <= min(values))
        return [tick for tick in ticks if low <= tick <= min(t for t in ticks if t > max(values))]

    def along(value: float, ticks: list[float]) -> float:
        return math.log(max(value, 0.1) / ticks[0]) / math.log(ticks[-1] / ticks[0])

    waits, wastes = axis("mean_wait"), axis("waste_percent")

    def at(wait: float, waste: float) -> tuple[float, float]:
        return left + width * along(wait, waits), top + height * (1 - along(waste, wastes))

    def dot(row: Figures, radius: float, colour: str) -> str:
        x, y = at(row["mean_wait"], row["waste_percent"])
        return f'<circle cx="{x:.1f}" cy="{y:.1f}" r="{radius}" fill="{colour}"/>'

    yield text(left + width / 2, 22, f"{title} cloud")
    yield text(left + width / 2, top + height + 36, "Mean wait, in seconds")
    for tick in waits:
        x = at(tick, 1)[0]
        yield f'<path d="M{x:.1f} {top}v{height}" stroke="#e2e2e2"/>'
        yield text(x, top + height + 17, f"{tick:g}")
    for tick in wastes:
        y = at(1, tick)[1]
        yield f'<path d="M{left} {y:.1f}h{width}" stroke="#e2e2e2"/>'
        yield text(left - 6, y + 4, f"{tick:g}%", "end")
    for policy, colour in SERIES.items():
        rows = [row for row in drawn if row.get("policy") == policy]
        places = [at(row["mean_wait"], row["waste_percent"]) for row in rows]
        line = " ".join(f"{x:.1f},{y:.1f}" for x, y in places)
        yield f'<polyline points="{line}" fill="none" stroke="{colour}" stroke-width="1.5"/>'
        for row, (x, y) in zip(rows, places):
            yield dot(row, 2.5 if "timeout" in row else 4, colour)
            if row.get("timeout") in (60, 3600, 86400):
                yield text(x + 4, y - 6, minutes(row["timeout"]), "start", colour)
    x, y = at(ours["mean_wait"], ours["waste_percent"])
    if best := ours["timeout_waste_percent"]:
        reach = at(ours["mean_wait"], best)[1]
        yield f'<path d="M{x:.1f} {y:.1f}V{reach:.1f}" stroke="{OURS}" stroke-dasharray="3 3"/>'
    yield dot(ours, 5, OURS)
    yield text(x - 9, y + 4, f"{ours['waste_percent']:.1f}% at {ours['mean_wait']:.0f} s", "end", OURS)


def plot(results: dict[str, Figures]) -> str:
    parts = [
        '<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 900 405" width="900" height="405"'
        ' font-family="sans-serif" font-size="13">',
        "<title>GPU time wasted against mean wait, for our defaults and each baseline</title>",
        '<rect width="900" height="405" fill="#fff"/>',
        f'<g transform="translate(18 180) rotate(-90)">{text(0, 0, "GPU time wasted")}</g>',
    ]
    for index, (cloud, ours) in enumerate(results.items()):
        parts += panel(cloud, ours, 68 + 440 * index)
    for x, (name, colour) in zip((80, 230, 460, 700), ({"our defaults": OURS} | SERIES).items()):
        parts.append(f'<circle cx="{x}" cy="386" r="4" fill="{colour}"/>')
        parts.append(text(x + 10, 390, name, "start"))
    return "\n".join([*parts, "</svg>\n"])


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("trace", type=Path, help="a history that `scapacity simulate` reads")
    parser.add_argument("--plot", type=Path, metavar="SVG", help="plot waste against wait")
    parser.add_argument("--resample", action="store_true", help="also replay eight workloads made"
                        " from the trace, which must be plain CSV")
    parser.add_argument("--seed", type=int, default=1, help="of the queue delays and resamples")
    parser.add_argument("--scapacity", type=Path, metavar="PROGRAM",
                        default=Path(__file__).resolve().parent.parent / "build/bin/scapacity")
    args = parser.parse_args()
    if not args.scapacity.exists():
        sys.exit(f"{args.scapacity} does not exist; run scripts/build")

    with tempfile.TemporaryDirectory() as folder:
        config, sample = Path(folder, "capacity.toml"), Path(folder, "sample.csv")
        config.write_text(config_text())
        results = simulate(args.scapacity, config, args.trace, args.seed)
        print(f"Jobs: {results['Plentiful']['jobs']}\n")
        print_baselines(results)
        if args.plot:
            args.plot.write_text(plot(results))
        print("\n| Workload | Plentiful: our waste | Mean wait | Best timeout | Ratio"
              " | Scarce: our waste | Mean wait | Best timeout | Ratio |\n|---|" + "--:|" * 8)
        print(verdict_row("The trace", results), flush=True)
        shares = [share_of_baseline(ours) for ours in results.values()]
        if args.resample:
            with args.trace.open(newline="", encoding="utf-8-sig") as file:
                trace = list(csv.DictReader(file))
            for name, rows in resamples(trace, args.seed):
                with sample.open("w", newline="") as file:
                    writer = csv.DictWriter(file, list(trace[0]))
                    writer.writeheader()
                    writer.writerows(rows)
                results = simulate(args.scapacity, config, sample, args.seed)
                print(verdict_row(name, results), flush=True)
                shares += map(share_of_baseline, results.values())
    return int(max(shares) > TARGET)


if __name__ == "__main__":
    sys.exit(main())
