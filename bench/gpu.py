"""Checks Kiln's results on this machine's GPU, and prints its speed beside PyTorch's.

Run it in the folder that `make gpu-bundle` makes. It needs PyTorch, torchvision, transformers, onnx and
ONNX Runtime. The exit status is 1 if a result is wrong, a step fails, or a part does not end in its time.
A missed goal for speed is only printed.
"""

import argparse
import contextlib
import importlib.util
import os
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

BUNDLE = Path(__file__).resolve().parent.parent

# In the order in which they run: a time means nothing until the result is right.
PARTS = {
    "tests": "Kiln's quick tests of CUDA, on the device",
    "results": "ResNet-50, MobileNetV2 and BERT-base against PyTorch's float32 results",
    "sanitizer": "two models under compute-sanitizer",
    "slow_tests": "the other tests of CUDA",
    "kernels": "norms and softmax beside a copy, and a float16 product beside cuBLAS",
    "models": "the latency of those three models beside PyTorch's, eager and as a CUDA graph",
    "compile": "the same beside torch.compile",
    "more_models": "the results and the latency of the benchmark's other models",
    "opencl": "two models with opencl and adreno, if there is a device",
}


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__,
        epilog="parts:\n" + "\n".join(f"  {name:12} {text}" for name, text in PARTS.items()),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("parts", nargs="*", metavar="PART", help="by default, all")
    parser.add_argument("--models", nargs="+", metavar="NAME", help="in place of each part's own")
    parser.add_argument(
        "--precisions", nargs="+", choices=["fp32", "mixed", "fp16"], default=["fp16", "fp32"]
    )
    parser.add_argument("--compile", action="store_true", help="time torch.compile beside every model")
    parser.add_argument("--minutes", type=float, default=9.5, help="the most that each part takes")
    parser.add_argument("--runs", type=int, default=100, help="how many runs each time is taken from")
    parser.add_argument("--side", type=int, default=4096, help="the size of the single kernels")
    parser.add_argument("-k", dest="keywords", default="", help="chooses among the tests, as for pytest")
    parser.add_argument(
        "--scratch",
        type=Path,
        default=Path(tempfile.gettempdir()) / f"kiln-gpu-{os.getuid()}",
        help="where exported and compiled models are kept, for later parts too",
    )
    parser.add_argument("--in-process", choices=PARTS, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    for part in arguments.parts:
        if part not in PARTS:
            parser.error(f"there is no part '{part}'; choose from {', '.join(PARTS)}")
    return arguments


def environment(scratch: Path) -> dict[str, str]:
    """It finds the bundle's Kiln, and writes nothing into the bundle."""
    paths = [BUNDLE / "python", *filter(None, [os.environ.get("PYTHONPATH")])]
    if not all(importlib.util.find_spec(name) for name in ("pytest", "xdist")):
        paths.append(BUNDLE / "test_runner")
    return os.environ | {
        "PYTHONPATH": os.pathsep.join(map(str, paths)),
        "PYTHONDONTWRITEBYTECODE": "1",
        "PYTHONUNBUFFERED": "1",
        "KILN_CACHE": str(scratch / "cache"),
        "POCL_CACHE_DIR": str(scratch / "pocl"),
    }


def run_apart(part: str, arguments: argparse.Namespace) -> str:
    """In a process of its own, since a kernel's fault spoils a process, and a hung one must be ended."""
    print(f"\n== {part}: {PARTS[part]}", flush=True)
    command = [sys.executable, __file__, "--in-process", part, *sys.argv[1:]]
    with subprocess.Popen(command, env=environment(arguments.scratch), start_new_session=True) as process:
        try:
            status = process.wait(60 * arguments.minutes)
        except subprocess.TimeoutExpired:
            return f"FAILED: stopped after {arguments.minutes:g} minutes"
        finally:
            with contextlib.suppress(ProcessLookupError):  # Nothing that it started is left.
                os.killpg(process.pid, signal.SIGKILL)
    return "passed" if status == 0 else f"FAILED with the exit status {status}"


def main() -> int:
    arguments = parse_arguments()
    arguments.scratch = arguments.scratch.resolve()
    if arguments.in_process:
        import gpu_parts

        return gpu_parts.run(arguments.in_process, arguments)

    if not (BUNDLE / "bin/kiln").exists():
        sys.exit(f"error: there is no {BUNDLE}/bin/kiln; run this in the folder that `make gpu-bundle` makes")
    version = f"{sys.version_info.major}{sys.version_info.minor}"
    (extension,) = BUNDLE.glob("python/kiln/_core.*.so")
    if f"-{version}-" not in extension.name:
        sys.exit(
            f"error: the bundle has {extension.name}, which Python {sys.version.split()[0]} cannot load\n"
            "  hint: make it again, with BUNDLE_PYTHON set to a Python of this version"
        )
    arguments.scratch.mkdir(mode=0o700, parents=True, exist_ok=True)
    # Compiled models are native code.
    if arguments.scratch.stat().st_uid != os.getuid():
        sys.exit(f"error: {arguments.scratch} is another user's\n  hint: name another folder with --scratch")

    outcomes = {part: run_apart(part, arguments) for part in PARTS if part in (arguments.parts or PARTS)}
    print("", *(f"{part}: {outcome}" for part, outcome in outcomes.items()), sep="\n")
    return 0 if set(outcomes.values()) == {"passed"} else 1


if __name__ == "__main__":
    sys.exit(main())
