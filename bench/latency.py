"""Measures Kiln's latency in float32 beside ONNX Runtime's and OpenVINO's. report.py prints the tables."""

import argparse
import functools
import sys
import time
import traceback
from pathlib import Path

import engines
import machine
import models
import results
import selection
from peak import Peak
from reference import Reference, reference_of
from tables import speedup_of, threads_text
from turns import take_turns

PEERS = [name for name in engines.OPEN if name != "kiln"]


def measure(path: Path, feeds: engines.Feeds, reference: Reference, names: list[str], threads: int) -> dict:
    calls, first_result = {}, {}
    for name in names:
        start = time.perf_counter()
        calls[name] = functools.partial(engines.OPEN[name](path, threads), feeds)
        outputs = calls[name]()
        first_result[name] = time.perf_counter() - start
        reference.check(outputs, f"{name} on {path.stem}")
    peak = Peak(threads)
    return {
        "model": path.stem,
        "group": selection.group_of(path.stem),
        "threads": threads,
        "flops": reference.flops,
        "seconds": take_turns(calls, threads, between=peak.sample),
        "peak": peak.flops_per_second,
        "first_result": first_result,
        "machine": machine.describe(),
        "versions": {name: engines.VERSIONS[name] for name in names},
    }


def measure_and_save(model: str, names: list[str], thread_counts: list[int]) -> None:
    path, feeds = models.load(model)
    reference = reference_of(path, feeds)
    for threads in thread_counts:
        record = measure(path, feeds, reference, names, threads)
        results.write("latency", f"{model}/{threads}", record)
        times = ", ".join(f"{name} {min(rounds) * 1e3:.1f} ms" for name, rounds in record["seconds"].items())
        print(f"{model} on {threads_text(threads)}: {times}: {speedup_of(record):.2f}x", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    selection.add_names(parser, default=list(selection.GROUPS))
    parser.add_argument("--threads", type=int, nargs="+", default=[1, 2])
    parser.add_argument("--peers", nargs="+", choices=PEERS, default=PEERS)
    args = parser.parse_args()

    failed = []
    for name in selection.expanded(args.names):
        try:
            measure_and_save(name, ["kiln", *args.peers], args.threads)
        except Exception:
            traceback.print_exc()
            failed.append(name)
    if failed:
        sys.exit(f"error: these could not be measured: {', '.join(failed)}")


if __name__ == "__main__":
    main()
