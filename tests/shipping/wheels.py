"""Installs the wheels in dist/ into new virtual environments."""

import os
import sys

from pages import ROOT, output_of

import kiln

# `make wheels` names several. Without that, the wheel is the one from `make wheel`.
RELEASE_PYTHONS = os.environ.get("KILN_WHEEL_PYTHONS", "").split()
PYTHONS = RELEASE_PYTHONS or [sys.executable]


def wheel_for(python):
    minor = int(output_of(python, "-c", "import sys; print(sys.version_info.minor)"))
    tag = "cp312-abi3" if RELEASE_PYTHONS and minor >= 12 else f"cp3{minor}-cp3{minor}"
    [path] = ROOT.glob(f"dist/kiln_compiler-{kiln.__version__}-{tag}-*manylinux*.whl")
    return path


def install(python, folder):
    output_of(python, "-m", "venv", folder)
    output_of(folder / "bin/pip", "install", "--no-compile", wheel_for(python))
    return folder
