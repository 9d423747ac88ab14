"""What each part of gpu.py does."""

import argparse
import functools
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

import gpu_kernels
import gpu_models
import models
import torch
from gpu_tools import BUNDLE, DEVICE, KILN, Failure, Session, print_heading, use_pytorchs_nvrtc

HEADLINE_MODELS = ["resnet50", "mobilenet_v2", "bert_base"]
# Between them they use every rule, and they are small enough for slow tools and slow devices.
SMALL_MODELS = ["mobilenet_v2", "minilm"]
SANITIZER_TOOLS = ["memcheck", "synccheck", "racecheck"]
MOST_TEST_PROCESSES = 8
# A part starts nothing after this share of its time, so that it can still say what it left out.
WORKING_SHARE = 0.85


def run_tests(session: Session, marks: str, keywords: str) -> None:
    processes = min(len(os.sched_getaffinity(0)), MOST_TEST_PROCESSES)
    options = [
        "-q",
        "--tb=short",
        "-p",
        "no:cacheprovider",
        "-p",
        "xdist.plugin",
        f"--numprocesses={processes}",
    ]
    chosen = ["--gpu", "-m", marks, "-k", keywords, "tests/gpu", "tests/state"]
    status = subprocess.run(
        [sys.executable, "-m", "pytest", *options, f"--basetemp={session.scratch / 'tests'}", *chosen],
        cwd=BUNDLE,
        env=os.environ | {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"},
    ).returncode
    if status != 0:
        raise Failure(f"pytest ended with the exit status {status}")


def report_results(session: Session, names: list[str], precisions: list[str]) -> None:
    print_heading("The largest error, over the largest value", "Model", *gpu_models.WAYS, "Allowed")
    for name in names:
        for precision in precisions:
            cells = functools.partial(gpu_models.result_cells, session, name, precision)
            session.row(f"{name} {precision}", cells)


def report_latency(session: Session, names: list[str], precisions: list[str], peers: list[str]) -> None:
    title = "Median milliseconds at batch 1, with tensors on the device unless a column says otherwise"
    print_heading(title, "Model", "Error", "Kiln from the host", "Kiln", *peers)
    # Each model is timed at the first precision before any is at the second.
    for precision in precisions:
        for name in names:
            cells = functools.partial(gpu_models.latency_cells, session, name, precision, peers)
            session.row(f"{name} {precision}", cells)


def report_sanitizer(session: Session, names: list[str], precisions: list[str]) -> None:
    toolkit = Path(os.environ.get("CUDA_HOME", "/usr/local/cuda")) / "bin"
    sanitizer = shutil.which("compute-sanitizer") or shutil.which("compute-sanitizer", path=toolkit)
    if not sanitizer:
        raise Failure(f"compute-sanitizer is neither on the PATH nor in {toolkit}")

    def cells(tool: str, name: str, precision: str) -> list[str]:
        path, _ = models.load(name)
        run = [KILN, "run", session.compile(path, "cuda", precision), "--input", path.with_suffix(".npz")]
        session.command(sanitizer, "--tool", tool, "--error-exitcode", 1, *run)
        return ["clean"]

    print_heading("compute-sanitizer", "Run", "Outcome")
    for tool in SANITIZER_TOOLS:  # The slowest is last.
        for name in names:
            for precision in precisions:
                session.row(f"{tool} {name} {precision}", functools.partial(cells, tool, name, precision))


def report_opencl(session: Session, names: list[str], targets: set[str]) -> None:
    if not targets:
        print("OpenCL has no device here, so nothing was run.")
        return
    print_heading("OpenCL in fp32: median milliseconds, from the host", "Model", "Error", "Kiln")
    for name in names:
        for target in sorted(targets, reverse=True):
            session.row(f"{name} {target}", functools.partial(gpu_models.opencl_cells, session, name, target))


def report(part: str, session: Session, arguments: argparse.Namespace) -> None:
    print(session.command(KILN, "devices"), end="")
    print(f"PyTorch {torch.__version__} on {torch.cuda.get_device_name() if DEVICE == 'cuda' else 'the CPU'}")
    devices = session.kiln("devices")["devices"]
    targets = {target.split(":")[0] for device in devices for target in device["targets"]} - {"cpu"}
    if part != "opencl" and "cuda" not in targets:
        raise Failure("this machine has no CUDA device that Kiln can use")
    if unknown := set(arguments.models or ()) - set(models.MODELS):
        raise Failure(f"there is no model {', '.join(unknown)}; choose from {', '.join(models.MODELS)}")

    headline, small = arguments.models or HEADLINE_MODELS, arguments.models or SMALL_MODELS
    others = arguments.models or [name for name in models.MODELS if name not in HEADLINE_MODELS]
    precisions = arguments.precisions
    peers = ["PyTorch eager", "PyTorch graph", *(["torch.compile"] if arguments.compile else [])]
    {
        "tests": lambda: run_tests(session, "not slow", arguments.keywords),
        "results": lambda: report_results(session, headline, precisions),
        "sanitizer": lambda: report_sanitizer(session, small, precisions),
        "slow_tests": lambda: run_tests(session, "slow", arguments.keywords),
        "kernels": lambda: gpu_kernels.report(session, arguments.side),
        "models": lambda: report_latency(session, headline, precisions, peers),
        "compile": lambda: report_latency(session, headline, precisions, ["torch.compile"]),
        "more_models": lambda: report_latency(session, others, precisions, peers),
        "opencl": lambda: report_opencl(session, small, targets - {"cuda"}),
    }[part]()


def run(part: str, arguments: argparse.Namespace) -> int:
    """Returns the exit status."""
    models.FOLDER = arguments.scratch
    use_pytorchs_nvrtc()
    torch.set_grad_enabled(False)
    torch.backends.cudnn.benchmark = True
    # Kiln's float32 has every bit, so PyTorch's must too.
    torch.backends.cudnn.allow_tf32 = torch.backends.cuda.matmul.allow_tf32 = False

    deadline = time.monotonic() + 60 * arguments.minutes * WORKING_SHARE
    session = Session(deadline, arguments.runs, arguments.scratch)
    try:
        report(part, session, arguments)
    except Failure as error:
        session.failed.append(str(error))
    for title, lines in [("Not run, for lack of time", session.not_run), ("Failed", session.failed)]:
        if lines:
            print(f"\n{title}:", *lines, sep="\n  ")
    return 1 if session.failed or session.not_run else 0
