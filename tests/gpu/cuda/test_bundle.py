"""The folder that `make gpu-bundle` makes."""

import fcntl
import shutil
import subprocess
import sys

import emulator
import numpy as np
import pytest

pytestmark = [pytest.mark.slow, pytest.mark.emulated]

DIGITS = emulator.ROOT / "examples/digits"


@pytest.fixture(scope="module")
def bundle(tmp_path_factory):
    """For this Python, and moved elsewhere. Workers take turns, since they share the build."""
    moved = tmp_path_factory.mktemp("bundle") / "moved"
    with open(emulator.ROOT / "build/gpu_bundle.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        make = ["make", "gpu-bundle", f"BUNDLE_PYTHON={sys.executable}"]
        subprocess.run(make, cwd=emulator.ROOT, check=True, capture_output=True)
        return shutil.copytree(emulator.ROOT / "dist/kiln-gpu", moved)


def files_of(bundle):
    return {path: path.stat().st_size for path in bundle.rglob("*") if path.is_file()}


def run_script(bundle, scratch, *arguments):
    """To the script, the emulator is this machine's driver."""
    command = [emulator.RUN, sys.executable, "bench/gpu.py", "--scratch", scratch, *arguments]
    return subprocess.run(command, cwd=bundle, capture_output=True, text=True)


def test_the_bundle_is_small_and_needs_no_llvm(bundle, tmp_path):
    kiln = bundle / "bin/kiln"
    assert sum(files_of(bundle).values()) < 50e6

    libraries = subprocess.run(["ldd", kiln], check=True, capture_output=True, text=True).stdout
    assert "LLVM" not in libraries
    assert f"{bundle}/bin/../lib/libzip" in libraries

    files = ["--input", DIGITS / "samples.npz", "--output", tmp_path / "y.npz"]
    run = [kiln, "run", DIGITS / "digits.onnx", *files]
    refusal = subprocess.run(run, capture_output=True, text=True)
    assert refusal.returncode == 1
    assert "built without LLVM, so it cannot compile for cpu" in refusal.stderr

    subprocess.run([emulator.RUN, *run, "--target", "cuda"], check=True, capture_output=True)
    assert np.load(tmp_path / "y.npz")["probabilities"].argmax(axis=1).tolist() == list(range(10))


def test_its_python_package_and_pytest_are_its_own(bundle):
    (extension,) = bundle.glob("python/kiln/_core.*.so")
    assert "LLVM" not in subprocess.run(["ldd", extension], check=True, capture_output=True, text=True).stdout
    # Without the site's packages.
    pytest_alone = [sys.executable, "-B", "-S", "-m", "pytest", "-p", "xdist.plugin", "--version"]
    subprocess.run(pytest_alone, env={"PYTHONPATH": str(bundle / "test_runner")}, cwd=bundle, check=True)


def test_its_tests_run_on_the_machines_driver_and_leave_it_as_it_was(bundle, tmp_path, monkeypatch):
    before = files_of(bundle)
    monkeypatch.setenv("KILN_EMU_CALLS", str(tmp_path / "calls"))
    result = run_script(bundle, tmp_path, "tests", "-k", "test_dlpack")
    assert result.returncode == 0, result.stdout + result.stderr
    assert "this Kiln was built without LLVM" in result.stdout
    assert "cuGraphLaunch" in (tmp_path / "calls").read_text()
    assert files_of(bundle) == before


def test_it_checks_and_times_single_kernels(bundle, tmp_path):
    result = run_script(bundle, tmp_path, "kernels", "--side", "64", "--runs", "1")
    assert result.returncode == 0, result.stdout + result.stderr
    assert (result.stdout.count("GB/s"), result.stdout.count("TFLOP/s")) == (8, 2)


def test_a_part_that_overruns_or_is_unknown_fails(bundle, tmp_path):
    late = run_script(bundle, tmp_path, "models", "results", "--minutes", "0.001")
    assert late.returncode == 1
    assert late.stdout.splitlines()[-2:] == [
        f"{part}: FAILED: stopped after 0.001 minutes" for part in ("results", "models")
    ]
    assert "there is no part 'all'" in run_script(bundle, tmp_path, "all").stderr
