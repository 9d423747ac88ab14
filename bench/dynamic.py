"""Prints the speed of MiniLM compiled once beside fixed-shape builds, and its memory over many shapes."""

import argparse
import itertools
import os
import time
from pathlib import Path

import numpy as np
from huggingface_hub import hf_hub_download

import kiln

LENGTHS = (16, 77, 128, 384)
LONGEST = 512
ROUNDS = 15
SHAPES = 1000


def feeds_of(batch: int, length: int) -> dict[str, np.ndarray]:
    ids = np.random.default_rng(0).integers(1000, 20000, (batch, length))
    return {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}


def fastest_run(model: kiln.Model, feeds: dict[str, np.ndarray]) -> float:
    times = []
    for _ in range(3):
        start = time.perf_counter()
        model.run(feeds)
        times.append(time.perf_counter() - start)
    return min(times)


def resident_megabytes() -> float:
    return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE") / 1e6


def compare_lengths(path: str, threads: int) -> None:
    """The two builds take turns and are compared round by round, because a shared machine's speed drifts."""
    once = kiln.compile(path, dims={"batch_size": 1, "sequence_length": (1, LONGEST)}, threads=threads)
    print("| Length | Fixed, ms | 1 to 512, ms | Ratio |\n|---|---|---|---|")
    for length in LENGTHS:
        fixed = kiln.compile(path, dims={"batch_size": 1, "sequence_length": length}, threads=threads)
        feeds = feeds_of(1, length)
        times = np.array([[fastest_run(model, feeds) for model in (fixed, once)] for _ in range(ROUNDS)])
        ratio = np.median(times[:, 1] / times[:, 0])
        print(f"| {length} | {times[:, 0].min() * 1e3:.2f} | {times[:, 1].min() * 1e3:.2f} | {ratio:.2f} |")


def watch_memory(path: str, threads: int) -> None:
    """The arena only grows, so the largest shape goes first."""
    batches, lengths = 8, SHAPES // 8
    dims = {"batch_size": (1, batches), "sequence_length": (1, LONGEST)}
    model = kiln.compile(path, dims=dims, threads=threads)
    shapes = list(itertools.product(range(1, batches + 1), range(1, lengths + 1)))
    model.run(feeds_of(*shapes[-1]))
    for count, i in enumerate(np.random.default_rng(0).permutation(SHAPES), start=1):
        model.run(feeds_of(*shapes[i]))
        if count in (1, SHAPES // 10, SHAPES // 2, SHAPES):
            print(f"{resident_megabytes():.1f} MB resident after {count} shapes")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--threads", type=int, default=0)
    threads = parser.parse_args().threads
    path = hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")
    compare_lengths(path, threads)
    watch_memory(path, threads)


if __name__ == "__main__":
    main()
