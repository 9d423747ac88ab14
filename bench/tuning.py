"""Tunes models for a minute each, from an empty database, and times them against themselves untuned."""

import argparse
import os
import statistics
import time
from collections import defaultdict

os.environ["KILN_CACHE"] = "off"

import models
import numpy as np
import results
import turns

import kiln

CASES = ["resnet50", "mobilenet_v2", "minilm", "distilgpt2", "resnet18:opencl"]
# Two loads of one model can differ a little, through where they lie in memory.
LOADS = 3


def measure(case: str, budget: float, threads: int) -> dict:
    name, _, target = case.partition(":")
    path, feeds = models.load(name)
    options = {"target": target or "cpu", "threads": threads}
    db = path.with_name(f"{case.replace(':', '_')}.db")
    db.unlink(missing_ok=True)

    start = time.perf_counter()
    report = kiln.tune(path, db, budget=budget, inputs=feeds, **options)
    seconds = time.perf_counter() - start

    times = defaultdict(list)
    for _ in range(LOADS):
        pair = {"untuned": kiln.compile(path, **options), "tuned": kiln.compile(path, tuning=db, **options)}
        for expected, actual in zip(*(model.run(feeds).values() for model in pair.values()), strict=True):
            np.testing.assert_allclose(actual, expected, rtol=0, atol=1e-4 * np.abs(expected).max())
        calls = {side: lambda model=model: model.run(feeds) for side, model in pair.items()}
        for side, own in turns.take_turns(calls, threads, between=lambda: None).items():
            times[side] += own
    return {"seconds": seconds, **times, "report": report._asdict()}


def print_table(header: str, rows: list[list[object]]) -> None:
    print(f"| {header} |\n|{'---|' * (header.count('|') + 1)}")
    print(*(f"| {' | '.join(map(str, row))} |" for row in rows), "", sep="\n")


def print_gains(records: dict[str, dict]) -> None:
    rows = []
    for case, record in records.items():
        name, _, target = case.partition(":")
        rows.append(
            [
                name,
                f"`{target or 'cpu'}`",
                f"{record['seconds']:.0f}",
                record["report"]["tried"],
                len(record["report"]["choices"]),
                *(f"{statistics.median(record[side]) * 1e3:.2f}" for side in ("untuned", "tuned")),
                f"{turns.median_ratio(record['untuned'], record['tuned']):.2f}x",
            ]
        )
    print_table("Model | Target | Tuning, s | Candidates | Changed | Untuned, ms | Tuned, ms | Speedup", rows)


def print_choices(records: dict[str, dict]) -> None:
    """Where the same choice wins again and again, the rule should change."""
    rows = []
    for case, record in records.items():
        for subject, name, untuned, tuned, share, speedup in record["report"]["choices"]:
            rows.append(
                [case, subject, name, untuned, tuned, f"{share:.1%}", f"{speedup:.2f}x" if speedup else ""]
            )
    print_table("Model | Kernel or node | Choice | The rule's | Tuned | Share | Speedup", rows)
    for case, record in records.items():
        for failure in record["report"]["failures"]:
            print(f"{case}: dropped {failure}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", default=CASES, metavar="MODEL[:TARGET]", help=" ".join(CASES))
    parser.add_argument("--budget", type=float, default=60, help="in seconds")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--print", action="store_true", help="only print the last results")
    args = parser.parse_args()
    if unknown := [case for case in args.cases if case.partition(":")[0] not in models.ALL]:
        parser.error(f"there is no model '{unknown[0]}'; choose from {', '.join(models.ALL)}")

    for case in [] if args.print else args.cases:
        results.write("tuning", case, measure(case, args.budget, args.threads))
    records = {case: record for case, record in results.read("tuning").items() if case in args.cases}
    print_gains(records)
    print_choices(records)


if __name__ == "__main__":
    main()
