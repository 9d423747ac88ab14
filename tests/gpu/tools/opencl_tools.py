"""Runs models on stand-ins for a GPU: under Oclgrind, or on PoCL behind opencl_shim/."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy

import kiln

KILN = Path(sys.executable).with_name("kiln")
BUILD = Path(__file__).parents[3] / "build"


def shim(*, half=False, prefix=None, fail=None, info=None, log=None):
    """The environment that puts the shim in place. The top of opencl_shim/shim.cpp explains each part."""
    return {
        "KILN_OPENCL_LIBRARY": str(BUILD / "libkiln_opencl_shim.so"),
        **({"SHIM_HALF": "1"} if half else {}),
        **({"SHIM_PREFIX": prefix} if prefix else {}),
        **({"SHIM_LOG": str(log)} if log else {}),
        **{f"SHIM_FAIL_{function}": str(status) for function, status in (fail or {}).items()},
        **{f"SHIM_INFO_{name:#x}": str(value) for name, value in (info or {}).items()},
    }


def call(command, env=None):
    """Runs a command with more in its environment, and returns what it prints. Raises its error."""
    result = subprocess.run(
        list(map(str, command)), env=os.environ | (env or {}), capture_output=True, text=True, timeout=600
    )
    if result.returncode == 1:
        raise kiln.Error(result.stderr)
    assert result.returncode == 0, result.stderr
    return result.stdout


def call_under_oclgrind(command, *options):
    """The same, with Oclgrind as the only device. It exits with 0 whatever it finds, so its log decides."""
    with tempfile.TemporaryDirectory() as folder:
        log = Path(folder) / "log"
        oclgrind = ["oclgrind", "--data-races", "--check-api", "--max-errors", "5", "--log", log, *options]
        try:
            return call([*oclgrind, *command], {"KILN_OPENCL_LIBRARY": "", "KILN_DEVICE": "Oclgrind"})
        finally:
            # A run that refuses its data has still run its kernels.
            assert log.exists(), "Oclgrind ran nothing"
            assert not log.read_text(), f"Oclgrind found a fault:\n{log.read_text()}"


def _run_through(caller, model, feeds):
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        if isinstance(model, kiln.Model):
            model.save(folder / "model.kiln")
            model = folder / "model.kiln"
        numpy.savez(folder / "in.npz", **feeds)
        caller([KILN, "run", model, "--input", folder / "in.npz", "--output", folder / "out.npz"])
        with numpy.load(folder / "out.npz") as outputs:
            return dict(outputs)


def run_apart(model, feeds, env=None):
    """Runs a Model or a .kiln file in a process of its own, as in `env=shim(half=True)`."""
    return _run_through(lambda command: call(command, env), model, feeds)


def run_under_oclgrind(model, feeds, *options):
    """Runs a Model or a .kiln file, and fails on a race, a stray access or a divergent barrier."""
    return _run_through(lambda command: call_under_oclgrind(command, *options), model, feeds)
