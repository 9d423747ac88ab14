"""Prints what the CUDA emulator counts of each kernel of a model, and what NVRTC makes of it.

It needs no GPU. tests/gpu/tools/cuda_emulator/counting/counts.h explains the figures, which
say nothing certain about a GPU's speed.
"""

import argparse
import json
import os
import re
import subprocess
import sys
import tempfile
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import onnx

EMULATOR = Path(__file__).resolve().parent.parent / "tests/gpu/tools/cuda_emulator/run"
KILN = Path(sys.executable).with_name("kiln")
TARGET = "cuda:arch=sm_90"
ARCHS = ("sm_80", "sm_90")
BLOCKS = 2

# One line of the file that KILN_EMU_COUNTS names.
Launch = dict[str, Any]


@dataclass(frozen=True)
class Resources:
    """What NVIDIA's assembler reports of a kernel."""

    registers: int
    spilled_bytes: int
    stack_bytes: int


def output_of(*command: str | Path, **settings: str) -> str:
    """Whatever this process has done, the command finds the real NVRTC unless it starts the emulator."""
    inherited = {name: value for name, value in os.environ.items() if not name.startswith("KILN_EMU_")}
    if "cuda_emulator" in inherited.get("KILN_NVRTC_LIBRARY", ""):
        del inherited["KILN_NVRTC_LIBRARY"]
    result = subprocess.run(command, env=inherited | settings, capture_output=True, text=True)
    if result.returncode != 0:
        raise RuntimeError(f"{' '.join(map(str, command))} failed:\n{result.stderr}")
    return result.stdout


def arch_of(target: str) -> str:
    arch = re.match(r"cuda:(?:.*,)?arch=(\w+)", target)
    if not arch:
        raise ValueError(f"the target must name an architecture, as {TARGET} does, but is '{target}'")
    return arch[1]


def made_up_inputs(model: Path) -> dict[str, np.ndarray]:
    """Ones, which suit most indices and masks. Only branches on data could make the values matter."""
    graph = onnx.load(model, load_external_data=False).graph
    constants = {tensor.name for tensor in graph.initializer}
    inputs = {}
    for port in (port for port in graph.input if port.name not in constants):
        tensor = port.type.tensor_type
        if not all(extent.HasField("dim_value") for extent in tensor.shape.dim):
            raise ValueError(
                f"input '{port.name}' of {model} has no fixed shape, so give the inputs in a file"
            )
        shape = [extent.dim_value for extent in tensor.shape.dim]
        inputs[port.name] = np.ones(shape, onnx.helper.tensor_dtype_to_np_dtype(tensor.elem_type))
    return inputs


def count_launches(
    model: Path,
    target: str = TARGET,
    precision: str = "fp32",
    blocks: int | None = BLOCKS,
    inputs: Path | None = None,
) -> list[Launch]:
    """Runs an ONNX file on an .npz file, or else on ones. Counts so many `blocks` of each launch, or all."""
    with tempfile.TemporaryDirectory() as folder:
        if inputs is None:
            inputs = Path(folder, "inputs.npz")
            np.savez(inputs, **made_up_inputs(model))
        counts = Path(folder, "counts")
        counts.touch()
        output_of(
            *(EMULATOR, KILN, "run", model, "--input", inputs, "--target", target, "--precision", precision),
            KILN_EMU_ARCH=arch_of(target),
            KILN_EMU_COUNTS=str(counts),
            KILN_EMU_BLOCKS="" if blocks is None else str(blocks),
        )
        return [json.loads(line) for line in counts.read_text().splitlines()]


def resources_of(model: Path, target: str = TARGET, precision: str = "fp32") -> dict[str, Resources]:
    """By kernel, from the real NVRTC."""
    text = output_of(KILN, "compile", model, "--target", target, "--precision", precision, "--emit", "asm")
    report = (
        r"properties for (\w+)\n.*?(\d+) bytes stack frame, (\d+) bytes spill stores.*\n"
        r".*?Used (\d+) registers"
    )
    return {
        kernel: Resources(int(registers), int(spilled), int(stack))
        for kernel, stack, spilled, registers in re.findall(report, text)
    }


def print_row(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|")


def print_header(*cells: str) -> None:
    print_row(*cells)
    print_row(*["---"] * len(cells))


def sectors(requests: dict[str, Any]) -> str:
    if requests["requests"] == 0:
        return ""
    by_block = f", {requests['block_used']:.0%}" if "block_used" in requests else ""
    return f"{requests['sectors_per_request']:.1f}, {requests['used']:.0%}{by_block}"


def traffic(part: dict[str, Any]) -> list[str]:
    shared = part["shared"]
    conflicts = f"{shared['conflicts']} in {shared['requests']}" if shared["requests"] else ""
    return [conflicts, *(sectors(part[path]) for path in ("copies", "loads", "stores"))]


def print_counts(launches: list[Launch]) -> None:
    """A row for the first launch of each kernel, and one for its main loop if it has one."""
    times = Counter(launch["kernel"] for launch in launches)
    print_header(
        *("Kernel", "Launches", "Grid", "Threads", "Steps", "Barriers", "Waits", "Bytes in flight"),
        *("Bank conflicts", "Copies", "Loads", "Stores"),
    )
    for kernel, count in times.items():
        launch = next(launch for launch in launches if launch["kernel"] == kernel)
        sizes = (" x ".join(str(n) for n in launch[size] if n > 1) or "1" for size in ("grid", "block"))
        loop = launch["main_loop"]
        step = [loop[figure] for figure in ("steps", "barriers", "waits", "bytes_in_flight")]
        if loop["line"] is None:
            print_row(kernel, count, *sizes, *step, *traffic(launch["overall"]))
        else:
            print_row(kernel, count, *sizes, *[""] * len(step), *traffic(launch["overall"]))
            print_row("its main loop", "", "", "", *step, *traffic(loop))
    print("\nBank conflicts: in so many requests. Copies, loads and stores: sectors for each request, the")
    print("share of their bytes that is used, and that share for a whole block between two barriers.\n")


def print_resources(model: Path, target: str, precision: str, archs: Sequence[str]) -> None:
    """Each architecture has its own schedules, so its kernels may differ from those that were counted."""
    reports = [resources_of(model, target.replace(arch_of(target), arch), precision) for arch in archs]
    print_header("Kernel", *(f"{what}, {arch}" for arch in archs for what in ("Registers", "Spilled bytes")))
    for kernel in dict.fromkeys(kernel for report in reports for kernel in report):
        found = (report.get(kernel) for report in reports)
        print_row(
            kernel, *(n for it in found for n in ((it.registers, it.spilled_bytes) if it else ("", "")))
        )
    print()


def files_of(name: str) -> tuple[Path, Path | None]:
    """The model, and its inputs if it has any of its own."""
    if name.endswith(".onnx"):
        return Path(name), None
    import models  # Only now, since it takes PyTorch.

    path = models.load(name)[0]
    return path, path.with_suffix(".npz")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "names", nargs="*", default=["resnet18"], help="models of the benchmark, or ONNX files"
    )
    parser.add_argument("--input", type=Path, help="an .npz file of inputs")
    parser.add_argument("--target", default=TARGET)
    parser.add_argument("--precision", default="mixed", choices=["fp32", "mixed", "fp16"])
    parser.add_argument(
        "--blocks", type=int, default=BLOCKS, help="how many of each launch to count; 0 for all"
    )
    parser.add_argument("--archs", nargs="*", default=ARCHS, help="those to ask the real NVRTC about, if any")
    args = parser.parse_args()
    try:
        for name in args.names:
            model, inputs = files_of(name)
            launches = count_launches(
                model, args.target, args.precision, args.blocks or None, args.input or inputs
            )
            print(f"## {model.stem}: {len(launches)} launches on {args.target}, {args.precision}\n")
            print_counts(launches)
            if args.archs:
                print_resources(model, args.target, args.precision, args.archs)
    except (RuntimeError, ValueError) as error:
        sys.exit(f"error: {error}")


if __name__ == "__main__":
    main()
