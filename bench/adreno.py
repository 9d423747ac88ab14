"""Counts reads, multiply-adds and idle lanes in the kernels that `adreno` gets. It needs no device."""

import argparse
import math
import re
from dataclasses import dataclass
from pathlib import Path

from launch_counts import Counts, count_launches

import kiln

# Given in full, so that no device at hand lowers a limit.
TARGET = "adreno:max_image_width=16384,max_image_height=16384,max_threads=256,local_memory=16384"
KINDS = ("dense", "stem", "Winograd", "depthwise", "matrix-vector")


@dataclass
class Layer:
    node: str
    kind: str
    # The multiply-adds of its definition, whatever its tiles add to them.
    work: int
    counts: Counts

    @property
    def reads(self) -> int:
        return self.counts.buffer_reads + self.counts.image_reads

    @property
    def idle(self) -> float:
        return 1 - self.work / (self.counts.lanes * self.counts.longest_thread)


def size_of(extents: str) -> int:
    """Of `1, 7, 7` or `h: 7, w: 7`."""
    return math.prod(int(extent.rpartition(" ")[2]) for extent in extents.split(","))


def layers_of(model: Path, target: str = TARGET) -> list[Layer]:
    """One for each launch that sums products."""
    counts = count_launches(kiln.emit(model, "lowered", target=target))
    rules = dict(re.findall(r"^# (\w+): (.*)", kiln.emit(model, "trace", target=target), re.MULTILINE))
    layers: list[Layer] = []
    for call in kiln.emit(model, "graph", target=target).split("\n\n"):
        product = re.search(r"^  (\S+)\[([^]]*)\] = sum\[([^]]*)\]\(.*\] \* .*\]\)$", call, re.MULTILINE)
        if not product:
            continue
        header = call.splitlines()[0]
        kernel = header.partition("(")[0]
        # Winograd's guard, and the direct form that it seldom falls back on.
        if product[1] == "winograd_windows" or rules[kernel] == "guarded-transform":
            continue
        kind = "dense" if layers else "stem"
        kind = {"window": "depthwise", "matvec": "matrix-vector"}.get(rules[kernel], kind)
        kind = "Winograd" if product[1].startswith("winograd") else kind
        node = header.partition("  # ")[2].partition(" ")[0].strip("`") or kernel
        layers.append(Layer(node, kind, size_of(product[2]) * size_of(product[3]), counts[kernel]))
    return layers


def image_bytes(path: Path, target: str = TARGET) -> tuple[int, int]:
    """Of the pool, and of an image for each result that lies in the pool."""
    model = kiln.compile(path, target=target)
    results = dict(
        re.findall(r"^func (\w+).* -> (.*)", kiln.emit(path, "lowered", target=target), re.MULTILINE)
    )
    written = "".join(results[launch.kernel] for launch in model.launches)
    images = re.findall(r"float(\d+)\[([^]]*)\] texture", written)
    return model.memory.image_bytes, sum(int(bits) // 8 * size_of(extents) for bits, extents in images)


def print_row(*cells: str) -> None:
    print("|", " | ".join(cells), "|")


def print_header(*cells: str) -> None:
    header = [*cells, "Multiply-adds, millions", "For each read", "Lines", "Accumulators", "Idle"]
    print_row(*header)
    print_row(*["---"] * len(header))


def figures_of(layers: list[Layer]) -> list[str]:
    """The columns of `print_header`. Each is a total, a ratio of totals, or the greatest."""
    work = sum(layer.work for layer in layers)
    wave_reads = sum(layer.counts.wave_reads for layer in layers)
    return [
        f"{work / 1e6:.1f}",
        f"{work / sum(layer.reads for layer in layers):.1f}",
        f"{sum(layer.counts.lines for layer in layers) / wave_reads:.1f}" if wave_reads else "",
        str(max(layer.counts.accumulators for layer in layers)),
        f"{sum(layer.work * layer.idle for layer in layers) / work:.1%}",
    ]


def report(path: Path, target: str) -> None:
    layers = layers_of(path, target)
    print(f"## {path.stem}\n")
    print_header("Layer", "Kind", "Threads", "Group")
    for layer in layers:
        print_row(
            layer.node, layer.kind, str(layer.counts.threads), str(layer.counts.group), *figures_of([layer])
        )
    print()
    print_header("Kind", "Layers")
    for kind in KINDS:
        if alike := [layer for layer in layers if layer.kind == kind]:
            print_row(kind, str(len(alike)), *figures_of(alike))
    pool, apart = image_bytes(path, target)
    if apart:
        print(f"\nImages: {pool / 1e6:.1f} MB, or {pool / apart:.0%} of {apart / 1e6:.1f} MB without reuse\n")


def path_of(name: str) -> Path:
    if name.endswith(".onnx"):
        return Path(name)
    import models  # Only now, since it takes PyTorch.

    return models.load(name)[0]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "names",
        nargs="*",
        default=["resnet50", "mobilenet_v2"],
        help="models of the benchmark, or ONNX files of fixed shapes",
    )
    parser.add_argument("--target", default=TARGET)
    args = parser.parse_args()
    for name in args.names:
        report(path_of(name), args.target)


if __name__ == "__main__":
    main()
