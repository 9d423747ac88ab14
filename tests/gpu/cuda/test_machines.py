"""The kiln command on machines with and without a driver, NVRTC, enough memory or a recent chip."""

import json
import os
import subprocess
from pathlib import Path

import emulator
import numpy as np
import onnx
import pytest
from graphs import Graph, data, op, weights
from opencl_tools import KILN

import kiln

WEIGHTS = 300_000

pytestmark = [pytest.mark.usefixtures("cuda"), pytest.mark.emulated]


@pytest.fixture(autouse=True)
def model(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    onnx.save(Graph(op.Add(data(WEIGHTS), weights(WEIGHTS))).model, "model.onnx")
    np.save("x.npy", np.zeros(WEIGHTS, "float32"))


def emulated(**settings):
    return os.environ | {"LD_LIBRARY_PATH": str(emulator.BUILD)} | settings


def output(environment, *arguments):
    result = subprocess.run([KILN, *arguments], env=environment, capture_output=True, text=True)
    assert (result.returncode, result.stderr) == (0, "")
    return result.stdout


def error(environment, *arguments):
    result = subprocess.run([KILN, *arguments], env=environment, capture_output=True, text=True)
    assert (result.returncode, result.stdout) == (1, "")
    return result.stderr


def compile_for(target):
    return ["compile", "model.onnx", "--target", target, "-o", "model.kiln"]


RUN = ["run", "model.kiln", "--input", "x.npy"]


def test_the_emulators_script_runs_a_command():
    command = [emulator.RUN, KILN, "run", "model.onnx", "--target", "cuda", "-i", "x.npy", "-o", "y.npy"]
    subprocess.run([*command, "--runs", "3"], check=True, capture_output=True)
    np.testing.assert_array_equal(
        np.load("y.npy"), onnx.numpy_helper.to_array(onnx.load("model.onnx").graph.initializer[0])
    )


def test_without_a_driver_a_named_chip_compiles_but_nothing_runs():
    machine = emulator.real_machine()
    assert "this machine has no NVIDIA driver" in error(machine, *compile_for("cuda"))
    output(machine, *compile_for("cuda:arch=sm_90"))
    assert b".target sm_90" in Path("model.kiln").read_bytes()
    assert "this machine has no NVIDIA driver" in error(machine, *RUN)
    assert "there is no NVIDIA driver" in output(machine, "devices")


def test_without_a_toolkit_nvrtc_comes_from_pip():
    machine = emulator.real_machine(hiding="@(*libcuda.so*|!(*-packages/*)libnvrtc.so*|libnvrtc.so*)")
    output(machine, *compile_for("cuda:arch=sm_80"))
    assert "NVRTC 13" in error(machine, *compile_for("cuda:arch=sm_91"))


def test_without_nvrtc_a_file_runs_but_nothing_compiles():
    machine = emulator.real_machine(hiding="*libnvrtc*") | {"LD_LIBRARY_PATH": str(emulator.BUILD)}
    assert "needs NVRTC 12 or 13" in error(machine, *compile_for("cuda"))
    assert "which KILN_NVRTC_LIBRARY names" in error(
        emulated(KILN_NVRTC_LIBRARY="./none"), *compile_for("cuda")
    )
    output(emulated(), *compile_for("cuda"))
    output(machine, *RUN)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"KILN_EMU_ARCH": "sm_80"}, "the Emulated sm_80 is an older chip"),
        ({"KILN_EMU_ARCH": "none"}, "the NVIDIA driver finds no device"),
        ({"KILN_EMU_DRIVER": "11080"}, "supports CUDA 11.8, but Kiln needs 12 or later"),
        ({"KILN_EMU_MEMORY": "1000000"}, "too little memory for the weights: 1.2 MB are needed"),
        ({"KILN_EMU_FAIL": "cuModuleLoadData"}, "this driver takes code from NVRTC 13.0 or earlier"),
        ({"KILN_DEVICE": "3"}, "there is no CUDA device '3'"),
    ],
)
def test_a_machine_that_cannot_run_a_file_says_why(settings, message):
    kiln.compile("model.onnx", target="cuda:arch=sm_90").save("model.kiln")
    assert message in error(emulated(**settings), *RUN)


def test_devices_are_listed_as_targets():
    report = json.loads(output(emulated(KILN_EMU_ARCH="sm_75,sm_90"), "devices", "--json"))
    old, new = (device for device in report["devices"] if device["kind"] == "cuda")
    assert (new["number"], new["name"], new["driver"]) == (1, "Emulated sm_90", "CUDA 13.0")
    assert new["targets"] == ["cuda:arch=sm_90,units=132,max_threads=1024,shared_memory=232448"]
    assert [kiln.describe_target(old["targets"][0]).name] == old["targets"]
