"""One file for several chips, and for drivers that are older than its NVRTC."""

import re
import shutil
import subprocess

import emulator
import numpy as np
import onnx
import pytest
from device_tensors import calls_of
from graphs import Graph, data, op, weights
from opencl_tools import KILN

import kiln

pytestmark = pytest.mark.usefixtures("cuda")

NEGATION = Graph(op.Neg(data(5, name="x"))).model
X = np.arange(5, dtype="float32")


def check_runs(model):
    np.testing.assert_array_equal(*model.run({"x": X}).values(), -X)


def test_the_oldest_decides_the_schedules():
    target = kiln.describe_target("cuda:arch=sm_90+sm_75+sm_90")
    assert target.name == "cuda:arch=sm_75+sm_90,units=40,max_threads=1024,shared_memory=65536"
    assert kiln.describe_target(target.name).name == target.name
    product = Graph(op.MatMul(data(64, 64), weights(64, 64))).model
    alone, together = (
        kiln.emit(product, "source", target=f"cuda:arch={archs}", precision="mixed")
        for archs in ("sm_75", "sm_75+sm_90")
    )
    assert alone == together


@pytest.mark.parametrize("archs", ["sm_75", "sm_75+sm_80+sm_90"])
def test_a_saved_file_runs_on_a_later_chip(archs, tmp_path):
    kiln.compile(NEGATION, target=f"cuda:arch={archs}").save(tmp_path / "a.kiln")
    check_runs(kiln.load(tmp_path / "a.kiln"))


@pytest.mark.emulated
@pytest.mark.parametrize(
    ("chip", "driver", "loaded"),
    [
        ("sm_80", 13000, "cubin sm_80"),
        ("sm_86", 13000, "cubin sm_86"),
        ("sm_89", 13000, "cubin sm_86"),
        ("sm_90", 13000, "cubin sm_90"),
        ("sm_120", 13000, "ptx sm_80"),
        ("sm_90", 12000, "ptx sm_80"),
    ],
)
def test_a_chip_gets_the_best_code_that_its_driver_takes(chip, driver, loaded, monkeypatch, tmp_path):
    kiln.compile(NEGATION, target="cuda:arch=sm_80+sm_86+sm_90").save(tmp_path / "a.kiln")
    monkeypatch.setenv("KILN_EMU_ARCH", chip)
    monkeypatch.setenv("KILN_EMU_DRIVER", str(driver))
    calls = calls_of(lambda: check_runs(kiln.load(tmp_path / "a.kiln")), tmp_path)
    assert [line for line in calls if line.startswith(("cubin", "ptx"))] == [loaded]


@pytest.mark.emulated
@pytest.mark.parametrize(
    ("archs", "chip", "driver", "message"),
    [
        ("sm_80+sm_90", "sm_75", 13000, r"arch=sm_80\+sm_90.*is an older chip"),
        ("sm_120", "sm_120", 12040, "(?s)cannot load kernel.*unsupported toolchain.*update the driver"),
    ],
)
def test_a_chip_or_a_driver_that_is_too_old(archs, chip, driver, message, monkeypatch):
    model = kiln.compile(NEGATION, target=f"cuda:arch={archs}")
    monkeypatch.setenv("KILN_EMU_ARCH", chip)
    monkeypatch.setenv("KILN_EMU_DRIVER", str(driver))
    with pytest.raises(kiln.Error, match=message):
        check_runs(model)


def varied_model():
    """Tensor cores, asynchronous copies, shuffles, math functions, 64-bit integers and narrow types."""
    q, k, v = (data(2, 32, 32) for _ in range(3))
    x = data(64, 256)
    return Graph(
        op.MatMul(data(128, 256), weights(256, 128)),
        op.Conv(data(1, 8, 8, 8), weights(16, 8, 3, 3)),
        op.MatMul(op.Softmax(op.MatMul(q, op.Transpose(k, perm=[0, 2, 1]))), v),
        op.LayerNormalization(op.Erf(op.Sin(op.Tanh(x))), weights(256)),
        op.Gather(x, data(7, dtype="int64")),
        op.Max(op.Max(x, data(64, 256)), data(64, 256)),
        op.Cast(op.Exp(data(64, dtype="float64")), to=onnx.TensorProto.INT8),
    ).model


@pytest.mark.slow
@pytest.mark.emulated
@pytest.mark.parametrize(
    ("arch", "version"),
    [
        *((arch, "8.0") for arch in ("sm_75", "sm_80", "sm_86", "sm_87", "sm_89", "sm_90")),
        *[("sm_100", "8.6"), ("sm_103", "8.8"), ("sm_110", "9.0"), ("sm_120", "8.7"), ("sm_121", "8.8")],
    ],
)
def test_nvidias_assembler_takes_the_ptx_at_its_lowered_version(arch, version, tmp_path):
    """ptxas refuses an instruction or an architecture that is later than the version."""
    ptxas = shutil.which("ptxas") or pytest.skip("ptxas, of the CUDA toolkit, is not on the PATH")
    onnx.save(varied_model(), tmp_path / "a.onnx")
    options = ["--target", f"cuda:arch={arch}", "--precision", "mixed"]
    command = [KILN, "compile", "a.onnx", *options, "-o", "a.kiln"]
    subprocess.run(command, cwd=tmp_path, env=emulator.real_machine(), check=True, capture_output=True)
    kernels = re.findall(rb"\n\.version [^\0]*", (tmp_path / "a.kiln").read_bytes())
    assert len(kernels) >= 7
    for ptx in kernels:
        assert ptx.startswith(f"\n.version {version}\n".encode())
        (tmp_path / "a.ptx").write_bytes(ptx)
        result = subprocess.run(
            [ptxas, f"-arch={arch}", "-O0", "a.ptx"], cwd=tmp_path, capture_output=True, text=True
        )
        assert (result.returncode, result.stderr) == (0, "")
