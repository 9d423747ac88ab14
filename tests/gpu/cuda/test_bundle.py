"""The folder that `make gpu-bundle` makes."""

import shutil
import subprocess

import emulator
import numpy as np
import pytest

pytestmark = pytest.mark.slow

DIGITS = emulator.ROOT / "examples/digits"


def test_the_bundle_is_small_and_needs_no_llvm(tmp_path):
    subprocess.run(["make", "gpu-bundle"], cwd=emulator.ROOT, check=True, capture_output=True)
    bundle = shutil.copytree(emulator.ROOT / "dist/kiln-gpu", tmp_path / "moved")
    kiln = bundle / "bin/kiln"
    assert sum(path.stat().st_size for path in bundle.rglob("*")) < 50e6

    libraries = subprocess.run(["ldd", kiln], check=True, capture_output=True, text=True).stdout
    assert "LLVM" not in libraries
    assert f"{bundle}/bin/../lib/libzip" in libraries

    run = [
        kiln,
        "run",
        DIGITS / "digits.onnx",
        "--input",
        DIGITS / "samples.npz",
        "--output",
        tmp_path / "y.npz",
    ]
    refusal = subprocess.run(run, capture_output=True, text=True)
    assert refusal.returncode == 1
    assert "built without LLVM, so it cannot compile for cpu" in refusal.stderr

    subprocess.run([emulator.RUN, *run, "--target", "cuda"], check=True, capture_output=True)
    assert np.load(tmp_path / "y.npz")["probabilities"].argmax(axis=1).tolist() == list(range(10))
