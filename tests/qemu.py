"""Runs compiled models on other processors: the C example and libkiln_runtime.so, under qemu-user."""

import fcntl
import os
import shutil
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np

ROOT = Path(__file__).parents[1]


def build_for_aarch64():
    """The folder of the runtime, cross-compiled as a user would. It is kept between runs."""
    folder = ROOT / "build/aarch64"
    folder.mkdir(exist_ok=True)
    options = ["--toolchain", ROOT / "cmake/aarch64-linux-gnu.cmake", "-DKILN_RUNTIME_ONLY=ON"]
    options.append("-DCMAKE_CXX_FLAGS_RELEASE=-O1")  # GCC takes minutes longer at -O3.
    with (folder / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        subprocess.run(["cmake", "-S", ROOT, "-B", folder, "-G", "Ninja", *options], check=True)
        subprocess.run(["cmake", "--build", folder, "--parallel", str(os.cpu_count())], check=True)
    return folder


def deploy(compiler, build, folder):
    """Leaves in `folder` what a user would copy to a device: the library, and a program that uses it."""
    for library in build.glob("libkiln_runtime.so*"):
        shutil.copy(library, folder)
    linking = ["-L", folder, "-lkiln_runtime", "-Wl,-rpath,$ORIGIN", "-o", folder / "run_model"]
    subprocess.run([compiler, "-I", ROOT / "include", ROOT / "examples/c/run_model.c", *linking], check=True)
    return folder / "run_model"


@dataclass
class Machine:
    target: str
    # The emulator, its options and the program.
    command: list

    def call(self, *arguments, cores=None):
        """The program uses every core that it may."""
        allowed = ",".join(map(str, sorted(os.sched_getaffinity(0))[:cores]))
        command = ["taskset", "--cpu-list", allowed, *self.command, *arguments]
        return subprocess.run(command, cwd=self.command[-1].parent, capture_output=True, text=True)

    def attempt(self, model, feeds, folder, cores=None):
        model.save(folder / "model.kiln")
        arrays = [np.asarray(feeds[port.name]) for port in model.inputs]
        for i, array in enumerate(arrays):
            array.tofile(folder / f"input{i}.bin")
        shapes = ["x".join(map(str, array.shape)) for array in arrays]
        return self.call(folder / "model.kiln", folder, *shapes, cores=cores)

    def run(self, model, feeds, cores=None):
        """The list of the model's outputs."""
        with tempfile.TemporaryDirectory() as folder:
            process = self.attempt(model, feeds, Path(folder), cores)
            assert process.returncode == 0, process.stderr
            shapes = [line.rpartition(" ")[2] for line in process.stdout.splitlines()]
            return [
                np.fromfile(f"{folder}/output{i}.bin", port.dtype).reshape(
                    [int(extent) for extent in shape.split("x") if extent]
                )
                for i, (port, shape) in enumerate(zip(model.outputs, shapes, strict=True))
            ]
