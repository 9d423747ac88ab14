"""Builds dist/kiln-gpu/, for `make gpu-bundle`. Its argument is a Python like the GPU machine's."""

import importlib.metadata
import re
import shutil
import subprocess
import sys
from collections.abc import Iterable
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
BUILD = ROOT / "build"
BUNDLE = ROOT / "dist/kiln-gpu"
MOST_BYTES = 64 << 20

SOURCES = [
    "bench/cuda_counts.py",
    "bench/gpu*.py",
    "bench/models.py",
    "pyproject.toml",
    "python/kiln/**/*.py",
    "tests/*.py",
    "tests/gpu/*.py",
    "tests/gpu/cuda/*.py",
    "tests/gpu/tools/*.py",
    "tests/state/test_*streams.py",
    # The tests' own kernels start with it.
    "src/targets/cuda/prelude.h",
]
# For a machine without pytest. All are pure Python.
TEST_RUNNER = ["execnet", "iniconfig", "packaging", "pluggy", "pygments", "pytest", "pytest-xdist"]
ON_EVERY_MACHINE = r"lib(c|m|gcc_s|stdc\+\+)\.so"


def describe(python: str) -> tuple[str, str]:
    """Its path, and the suffix of its extensions."""
    script = (
        "import os, sys, sysconfig as s; os.stat(s.get_path('include') + '/Python.h'); "
        "print(sys.executable); print(s.get_config_var('EXT_SUFFIX'))"
    )
    try:
        answer = subprocess.run([python, "-c", script], capture_output=True, text=True, check=True).stdout
    except (OSError, subprocess.CalledProcessError) as error:
        sys.exit(
            f"error: the bundle's extension is built for '{python}', which does not run or has no Python.h: "
            f"{(getattr(error, 'stderr', None) or str(error)).strip()}\n"
            "  hint: set BUNDLE_PYTHON to a Python of the GPU machine's version;\n"
            "  `micromamba create -p DIR -c conda-forge python=3.12` installs one"
        )
    path, suffix = answer.splitlines()
    return path, suffix


def build(python: str) -> None:
    configure = ["cmake", "--log-level=WARNING", f"-DKILN_BUNDLE_PYTHON={python}", str(BUILD)]
    for command in (configure, ["ninja", "-C", str(BUILD), "kiln_without_llvm", "kiln_bundle_python"]):
        if subprocess.run(command).returncode != 0:
            sys.exit(f"error: {command[0]} failed")


def add(source: Path, name: Path | str) -> None:
    (BUNDLE / name).parent.mkdir(parents=True, exist_ok=True)
    shutil.copy(source, BUNDLE / name)


def libraries_of(binaries: Iterable[Path]) -> set[Path]:
    listing = subprocess.run(["ldd", *binaries], capture_output=True, text=True, check=True).stdout
    paths = {Path(path) for path in re.findall(r"=> (/\S+)", listing)}
    return {path for path in paths if not re.match(ON_EVERY_MACHINE, path.name)}


def main() -> None:
    python, suffix = describe(sys.argv[1])
    build(python)
    command, extension = BUILD / "kiln_without_llvm", BUILD / f"gpu_bundle/_core{suffix}"

    if BUNDLE.exists():
        shutil.rmtree(BUNDLE)
    add(command, "bin/kiln")
    add(extension, f"python/kiln/{extension.name}")
    for library in libraries_of([command, extension]):
        add(library, f"lib/{library.name}")
    for pattern in SOURCES:
        for source in ROOT.glob(pattern):
            add(source, source.relative_to(ROOT))
    for package in TEST_RUNNER:
        for file in importlib.metadata.files(package) or []:
            if file.suffix != ".pyc" and ".." not in file.parts:
                add(Path(file.locate()), Path("test_runner", file))

    size = sum(path.stat().st_size for path in BUNDLE.rglob("*"))
    if size >= MOST_BYTES:
        sys.exit(f"error: the bundle takes {size / 2**20:.1f} MiB, and must stay under {MOST_BYTES >> 20}")
    folder = f"{BUNDLE.relative_to(ROOT)} ({size / 2**20:.0f} MiB)"
    print(f"Copy {folder} to a GPU machine, and in it run: python bench/gpu.py")


if __name__ == "__main__":
    main()
