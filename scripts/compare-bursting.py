#!/usr/bin/env python3
"""Replays a job trace on a site's own GPUs, under --burst-after=auto and under the baselines.

Prints the figures as Markdown. Fails unless, at our mean wait, auto buys at most half the cloud GPU
time of a constant wait, and no more than a wait in proportion to time limit times GPUs. Run
scripts/build first.
"""

import argparse
import json
import subprocess
import sys
import tempfile
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

NODE_GPUS = 8
MOST_DOUBLINGS = 16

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
[[pool.g{gpus}.source]]
name = "g{gpus}-on-demand"
cloud = "google"
kind = "on-demand"
zones = ["us-central1-a"]
template = "unused"
price = {price}
"""


@dataclass(frozen=True)
class Baseline:
    name: str
    first: int  # The first setting, in seconds. Each of the others is twice the last.
    unit: str
    target: float  # The most that auto may buy, as a share of what this buys.


BASELINES = [
    Baseline("Constant wait", 900, "", 0.5),
    Baseline("Proportional wait", 60, "/gpu-hour", 1.0),
]


@dataclass(frozen=True)
class Run:
    setting: str
    wait: float  # The mean, in seconds.
    p95: int
    bought: int  # GPU-seconds in the cloud, with boots and idle time.
    work: int  # GPU-seconds that the jobs ran for, anywhere.
    jobs: int
    left_out: int  # Jobs that were not run, or that no pool would take.


def config_text() -> str:
    return SITE + "".join(POOL.format(gpus=n, cpus=32 * n, price=2 * n) for n in (1, 2, 4, 8))


def site_options(gpus: int) -> list[str]:
    whole, rest = divmod(gpus, NODE_GPUS)
    shapes = [(whole, NODE_GPUS), (1, rest)]
    return [f"--site-nodes={count}x{each}" for count, each in shapes if count * each > 0]


def simulate(command: list[str], setting: str) -> Run:
    done = subprocess.run([*command, f"--burst-after={setting}"], stdout=subprocess.PIPE, check=False)
    if done.returncode != 0:
        sys.exit(2)
    figures = json.loads(done.stdout)
    return Run(
        setting=setting,
        wait=figures["mean_wait"],
        p95=figures["p95_wait"],
        bought=figures["paid_gpu_seconds"],
        work=figures["used_gpu_seconds"] + figures["site"]["used_gpu_seconds"],
        jobs=figures["jobs"]["run"],
        left_out=figures["jobs"]["not_run"] + len(figures["site"]["cannot_burst"]),
    )


def in_words(seconds: int) -> str:
    size, unit = next(one for one in ((3600, "h"), (60, "m"), (1, "s")) if seconds % one[0] == 0)
    return f"{seconds // size}{unit}"


def climb(baseline: Baseline, ours: Run, run: Callable[[str], Run]) -> list[Run]:
    """Doubles the setting until it waits longer than we do, and then tries between the last two."""

    def at(seconds: int) -> Run:
        return run(in_words(seconds) + baseline.unit)

    seconds = baseline.first
    runs = [at(seconds)]
    while runs[-1].wait <= ours.wait and runs[-1].bought > 0 and len(runs) <= MOST_DOUBLINGS:
        seconds *= 2
        runs.append(at(seconds))
    if runs[-1].wait > ours.wait:
        runs.insert(-1, at(seconds * 3 // 4))
    return runs


def bought_at(runs: list[Run], wait: float) -> float | None:
    """The least that any setting, or any mix of two, buys with no longer a mean wait."""
    shorter = [run for run in runs if run.wait <= wait]
    mixes = [
        a.bought + (b.bought - a.bought) * (wait - a.wait) / (b.wait - a.wait)
        for a in shorter
        for b in runs
        if b.wait > wait
    ]
    return min([*(run.bought for run in shorter), *mixes], default=None)


def print_row(policy: str, run: Run) -> None:
    print(f"| {policy} | {run.setting} | {run.wait / 60:,.1f} | {run.p95 / 60:,.0f}"
          f" | {run.bought / 3600:,.0f} | {run.bought / run.work:.1%} |", flush=True)


def judge(baseline: Baseline, runs: list[Run], ours: Run) -> bool:
    theirs = bought_at(runs, ours.wait)
    if theirs is None:
        theirs = min(runs, key=lambda run: run.wait).bought
    passed = ours.bought <= baseline.target * theirs
    ratio = f"{ours.bought / theirs:.2f}" if theirs else "-"
    print(f"| {baseline.name} | {theirs / ours.work:.1%} | {ours.bought / ours.work:.1%} | {ratio}"
          f" | {baseline.target:.2f} | {'met' if passed else 'MISSED'} |")
    return passed


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("trace", type=Path, metavar="TRACE",
                        help="a history that `scapacity simulate` reads")
    parser.add_argument("gpus", type=int, metavar="SITE-GPUS",
                        help=f"how many GPUs the site has, in nodes of {NODE_GPUS}")
    parser.add_argument("--scapacity", type=Path, metavar="PROGRAM",
                        default=Path(__file__).resolve().parent.parent / "build/bin/scapacity")
    args = parser.parse_args()
    if args.gpus < 1:
        parser.error("SITE-GPUS must be at least 1")
    if not args.scapacity.exists():
        parser.error(f"{args.scapacity} does not exist; run scripts/build")

    with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor() as threads:
        config = Path(folder, "capacity.toml")
        config.write_text(config_text())
        command = [str(args.scapacity.resolve()), "simulate", f"--config={config}",
                   f"--input={args.trace}", "--boot=3m", "--json", *site_options(args.gpus)]

        def run(setting: str) -> Run:
            return simulate(command, setting)

        ours = run("auto")
        if ours.work == 0 or ours.left_out >= ours.jobs:
            parser.error(f"{args.trace} has no job that could burst; they need GPUs of no named type")
        print(f"{ours.jobs:,} jobs on {args.gpus} GPUs; {ours.left_out} fit no pool.\n")
        print("| Policy | Setting | Mean wait, min | 95% within, min | Cloud GPU-hours"
              " | Of all GPU time |\n|---|---|--:|--:|--:|--:|")
        print_row("Ours", ours)
        ladders = [threads.submit(climb, baseline, ours, run) for baseline in BASELINES]
        at_once = run("0s")
        print_row("No wait", at_once)
        for baseline, ladder in zip(BASELINES, ladders):
            for one in ladder.result():
                print_row(baseline.name, one)

    print("\n| At our mean wait | It buys | We buy | Ratio | Target | |\n|---|--:|--:|--:|--:|---|")
    verdicts = [judge(b, [at_once, *ladder.result()], ours) for b, ladder in zip(BASELINES, ladders)]
    return int(not all(verdicts))


if __name__ == "__main__":
    sys.exit(main())
