"""The main kernels are held to what the emulator counts, and to what NVIDIA's assembler reports."""

import numpy as np
import pytest
from cuda_counts import count_launches, resources_of
from graphs import data, microsoft, op, saved, weights

pytestmark = pytest.mark.emulated


def halves(*shape):
    return data(*shape, dtype="float16")


def attention(dtype, size=64):
    q, k, v = (data(12, 1024, size, dtype=dtype) for _ in range(3))
    return op.MatMul(op.Softmax(op.MatMul(q, op.Transpose(k, perm=[0, 2, 1]))), v)


def packed(x, depth, columns):
    rng = np.random.default_rng(0)
    codes = rng.integers(0, 256, (columns, depth // 32, 16), "uint8")
    scales = rng.uniform(0, 0.1, (columns, depth // 32)).astype(x.dtype)
    return microsoft.MatMulNBits(x, codes, scales, K=depth, N=columns, bits=4, block_size=32)


def convolution(x, *filters, **attributes):
    return op.Conv(x, weights(*filters, dtype="float16"), pads=[filters[-1] // 2] * 4, **attributes)


BYTES = np.random.default_rng(0).integers(-128, 128, (1024, 1024), "int8")
KERNELS = {
    "large product": op.MatMul(halves(2048, 1024), halves(1024, 2048)),
    "one sentence": op.MatMul(halves(128, 3072), weights(3072, 768, dtype="float16")),
    "convolution": convolution(convolution(halves(1, 16, 56, 56), 64, 16, 1, 1), 128, 64, 3, 3),
    "stem": op.MaxPool(convolution(halves(1, 3, 224, 224), 64, 3, 7, 7, strides=[2, 2]), kernel_shape=[2, 2]),
    "attention": attention("float16"),
    "wide heads": attention("float16", 128),
    "bytes": op.MatMulInteger(data(2048, 1024, dtype="uint8"), BYTES),
    "packed weights": packed(halves(512, 1024), 1024, 1024),
    "float32 product": op.MatMul(data(1024, 1024), weights(1024, 1024)),
    "float32 attention": attention("float32"),
}
QUICK = {"one sentence", "attention", "bytes", "packed weights"}
CASES = [pytest.param(name, marks=[] if name in QUICK else pytest.mark.slow) for name in KERNELS]
SECTOR_BYTES = 32


def share_used(step):
    """Of the bytes in the sectors that it reads."""
    copies, loads = step["copies"], step["loads"]
    sectors = copies["sectors"] + loads["block_sectors"]
    return (copies["bytes"] + loads["block_bytes"]) / SECTOR_BYTES / sectors


@pytest.mark.parametrize("name", CASES)
def test_a_main_loop_overlaps_its_copies_and_wastes_no_bank_or_sector(name, tmp_path):
    launches = count_launches(saved(KERNELS[name], tmp_path), blocks=3)
    step = max((launch["main_loop"] for launch in launches), key=lambda loop: loop["steps"])
    assert step["steps"] > 3
    assert (step["barriers"], step["waits"]) == (2 if name == "float32 attention" else 1, 1)
    assert step["bytes_in_flight"] > 0
    assert step["shared"]["conflicts"] == 0
    assert share_used(step) >= 0.9


@pytest.mark.parametrize("arch", [pytest.param("sm_80", marks=pytest.mark.slow), "sm_90"])
@pytest.mark.parametrize("name", CASES)
def test_everything_stays_in_registers(name, arch, tmp_path):
    reports = resources_of(saved(KERNELS[name], tmp_path), f"cuda:arch={arch}").values()
    assert {(report.spilled_bytes, report.stack_bytes) for report in reports} == {(0, 0)}


def test_sums_are_stored_sixteen_bytes_at_a_time(tmp_path):
    (launch,) = count_launches(saved(KERNELS["one sentence"], tmp_path))
    assert launch["overall"]["stores"]["sectors_per_request"] == 16
    assert launch["overall"]["stores"]["used"] == 1


def test_a_vector_reads_packed_weights_in_whole_sectors(tmp_path):
    (launch,) = count_launches(saved(packed(data(1, 4096), 4096, 4096), tmp_path))
    assert share_used(launch["overall"]) >= 0.9
    assert launch["overall"]["shared"]["conflicts"] == 0
