"""Checks Kiln's results on this machine's GPU, and prints its speed beside PyTorch's.

Run it in the folder that `make gpu-bundle` makes. It needs PyTorch, torchvision, transformers and onnx.
The exit status is 1 if a result is wrong or a step fails. A missed goal for speed is only printed.
"""

import argparse
import functools
import os
import shutil
import sys
import time
from pathlib import Path

import gpu_kernels
import gpu_models
import models
import torch
from gpu_tools import DEVICE, KILN, SCRATCH, Failure, Session, print_heading, use_pytorchs_nvrtc

# These come first, so that they are done if time runs out.
HEADLINE_MODELS = ["resnet50", "mobilenet_v2", "bert_base"]
# Between them they use every rule, and they are small enough for slow tools and slow devices.
SMALL_MODELS = ["mobilenet_v2", "minilm"]
PARTS = ["models", "kernels", "sanitizer", "opencl"]


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument(
        "--models", nargs="+", choices=list(models.MODELS), metavar="NAME", help="by default, all"
    )
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument(
        "--precisions", nargs="+", choices=["fp32", "mixed", "fp16"], default=["fp16", "fp32"]
    )
    parser.add_argument("--compile", action="store_true", help="time torch.compile too, which takes minutes")
    parser.add_argument("--minutes", type=float, default=7, help="what does not fit is left out, and listed")
    parser.add_argument("--runs", type=int, default=100, help="how many runs each median is of")
    parser.add_argument("--side", type=int, default=4096, help="the size of the single kernels")
    return parser.parse_args()


def report_models(session: Session, names: list[str], arguments: argparse.Namespace) -> None:
    peers = ["PyTorch eager", "PyTorch graph", *(["torch.compile"] if arguments.compile else [])]
    print_heading(
        "Models: median milliseconds, from host inputs to host outputs", "Model", "Error", "Kiln", *peers
    )
    for name in names:
        for precision in arguments.precisions:
            cells = functools.partial(
                gpu_models.comparison_cells, session, name, precision, arguments.compile
            )
            session.row(f"{name} {precision}", cells)


def report_sanitizer(session: Session, names: list[str], precisions: list[str]) -> None:
    toolkit = Path(os.environ.get("CUDA_HOME", "/usr/local/cuda")) / "bin"
    sanitizer = shutil.which("compute-sanitizer") or shutil.which("compute-sanitizer", path=toolkit)
    if not sanitizer:
        session.not_run.append("compute-sanitizer, which is not installed")
        return

    def cells(name: str, precision: str) -> list[str]:
        path, _ = models.load(name)
        run = [KILN, "run", session.compile(path, "cuda", precision), "--input", path.with_suffix(".npz")]
        for tool in tools:
            session.command(sanitizer, "--tool", tool, "--error-exitcode", 1, *run)
        return ["clean"] * len(tools)

    tools = ["memcheck", "synccheck", "racecheck"]
    print_heading("compute-sanitizer", "Model", *tools)
    for name in names:
        for precision in precisions:
            session.row(f"{name} {precision}", functools.partial(cells, name, precision))


def report_opencl(session: Session, names: list[str], targets: set[str]) -> None:
    if not targets:
        session.not_run.append("OpenCL, which has no device")
        return
    print_heading("OpenCL in fp32: median milliseconds", "Model", "Error", "Kiln")
    for name in names:
        for target in sorted(targets, reverse=True):
            session.row(
                f"{name} {target}", functools.partial(gpu_models.kiln_cells, session, name, target, "fp32")
            )


def report(session: Session, arguments: argparse.Namespace) -> None:
    print(session.command(KILN, "devices"), end="")
    print(f"PyTorch {torch.__version__} on {torch.cuda.get_device_name() if DEVICE == 'cuda' else 'the CPU'}")
    devices = session.kiln("devices")["devices"]
    targets = {target.split(":")[0] for device in devices for target in device["targets"]} - {"cpu"}
    if not targets:
        raise Failure("this machine has no GPU that Kiln can use")
    parts = set(arguments.parts)
    if "cuda" not in targets:
        session.not_run.append("CUDA, which has no device")
        parts &= {"opencl"}

    first, small = arguments.models or HEADLINE_MODELS, arguments.models or SMALL_MODELS
    if "models" in parts:
        report_models(session, first, arguments)
    if "kernels" in parts:
        gpu_kernels.report(session, arguments.side)
    if "opencl" in parts:
        report_opencl(session, small, targets - {"cuda"})
    if "sanitizer" in parts:
        report_sanitizer(session, small, arguments.precisions)
    if "models" in parts and not arguments.models:
        report_models(session, [name for name in models.MODELS if name not in first], arguments)


def main() -> int:
    arguments = parse_arguments()
    if not KILN.exists():
        sys.exit(f"error: there is no {KILN}; run this in the folder that `make gpu-bundle` makes")
    SCRATCH.mkdir(parents=True, exist_ok=True)
    use_pytorchs_nvrtc()
    torch.set_grad_enabled(False)
    torch.backends.cudnn.benchmark = True
    # Kiln's float32 has every bit, so PyTorch's must too.
    torch.backends.cudnn.allow_tf32 = torch.backends.cuda.matmul.allow_tf32 = False

    session = Session(deadline=time.monotonic() + 60 * arguments.minutes, runs=arguments.runs)
    try:
        report(session, arguments)
    except Failure as error:
        session.failed.append(str(error))
    for title, lines in [("Not run", session.not_run), ("Failed", session.failed)]:
        if lines:
            print(f"\n{title}:", *lines, sep="\n  ")
    return 1 if session.failed else 0


if __name__ == "__main__":
    sys.exit(main())
