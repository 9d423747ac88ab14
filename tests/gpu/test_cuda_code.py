"""What NVIDIA's own compiler makes of the kernels, and that the emulator would notice a wrong one."""

import re
import subprocess

import emulator
import numpy as np
import onnx
import pytest
from driver_api import launch
from emitted import emit
from gpu_checks import CUDA
from graphs import Graph, data, op, weights
from opencl_tools import KILN

import kiln


@pytest.fixture
def ptx(tmp_path):
    """The PTX of each kernel, from the real NVRTC. None of them may spill."""

    def compile_to_ptx(*outputs, precision="fp32", arch="sm_80"):
        onnx.save(Graph(*outputs).model, tmp_path / "model.onnx")
        options = ["--target", f"cuda:arch={arch}", "--precision", precision, "--emit", "asm"]
        command = [KILN, "compile", tmp_path / "model.onnx", *options]
        text = subprocess.run(
            command, env=emulator.real_machine(), check=True, capture_output=True, text=True
        ).stdout
        assert set(re.findall(r"(\d+) bytes (?:spill|stack frame)", text)) == {"0"}
        return text.split(".entry ")[1:]

    return compile_to_ptx


def global_accesses(kernel):
    """The bytes of each load and store."""
    found = re.findall(r"\b(?:ld|st)\.global(?:\.nc)?(?:\.v(\d))?\.[a-z](\d+)", kernel)
    return {int(lanes or 1) * int(bits) // 8 for lanes, bits in found}


def test_injective_kernels_move_16_bytes_at_a_time(ptx):
    halves = data(64, 512, dtype="float16")
    kernels = ptx(op.Relu(op.Add(data(64, 500), data(500))), op.Mul(halves, op.Neg(halves)))
    assert [global_accesses(kernel) for kernel in kernels] == [{16}, {16}]


def test_contractions_in_float16_use_tensor_cores(ptx):
    q, k, v = (data(2, 32, 32) for _ in range(3))
    attention = op.MatMul(op.Softmax(op.MatMul(q, op.Transpose(k, perm=[0, 2, 1]))), v)
    conv = op.Conv(data(1, 8, 8, 8), weights(16, 8, 3, 3))
    kernels = ptx(op.MatMul(data(64, 64), weights(64, 64)), conv, attention, precision="mixed")
    products = [kernel for kernel in kernels if "mma.sync.aligned.m16n8k16" in kernel]
    assert len(products) == 3
    assert all("ldmatrix" in kernel for kernel in products)
    assert "cp.async" in products[0]


def test_a_model_in_float16_uses_tensor_cores_at_any_precision(ptx):
    def half(make, *shape):
        return make(*shape, dtype="float16")

    product = op.MatMul(half(data, 64, 64), half(data, 64, 64))
    conv = op.Conv(half(data, 1, 8, 8, 8), half(weights, 16, 8, 3, 3), pads=[1] * 4)
    kernels = ptx(product, conv)
    assert sum("mma.sync" in kernel for kernel in kernels) == 2
    assert "mma.sync" in kernels[0]
    assert "cp.async" in kernels[0]


@pytest.mark.parametrize(("precision", "arch"), [("fp32", "sm_90"), ("bf16", "sm_75")])
def test_other_contractions_use_no_tensor_cores(precision, arch):
    y = op.MatMul(data(64, 64), weights(64, 64))
    assert "mma" not in emit("source", y, target=f"cuda:arch={arch}", precision=precision)


def test_a_generated_kernel_without_its_barrier_is_caught():
    x = np.arange(64 * 32, dtype="float32").reshape(64, 32)
    transposed = op.Transpose(data(*x.shape))
    (info,) = kiln.compile(Graph(transposed).model, target=CUDA).launches
    source = emit("source", transposed, target=CUDA).replace(info.kernel, "test")
    assert source.count("__syncthreads();") == 1

    def result(source):
        return launch(source, x, np.zeros((32, 64), "float32"), grid=info.grid, block=info.group)

    np.testing.assert_array_equal(result(source), x.T)
    assert np.isnan(result(source.replace("__syncthreads();", ""))).any()
