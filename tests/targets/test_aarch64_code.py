"""The code for AArch64, read without running it. test_emulated_cpus.py runs it."""

import re

import pytest
from emitted import emit
from graphs import data, op, weights
from sample_kernels import channels_last

TARGET = "cpu:arch=aarch64"


def product_loops(assembly):
    """The bodies of the innermost loops that multiply and add, the longest first."""
    loop = r"^(\.LBB\w+):.*\n((?:(?!\.LBB).*\n)*?)\s+(?:b\.\w+|cbnz\s+\w+,)\s+\1\n"
    bodies = [body for _, body in re.findall(loop, assembly, re.M) if "fmla" in body]
    return sorted(bodies, key=lambda body: -body.count("fmla"))


@pytest.mark.parametrize(
    "y",
    [
        pytest.param(op.MatMul(data(128, 192), weights(192, 96)), id="matmul"),
        pytest.param(op.MatMul(data(197, 77), weights(77, 77)), id="matmul with tails"),
        pytest.param(
            op.Conv(channels_last(data(1, 31, 31, 32)), weights(48, 32, 3, 3), pads=[1] * 4, strides=[2, 2]),
            id="conv",
        ),
    ],
)
def test_a_tile_fills_the_registers_and_multiplies_by_element(y):
    assembly = emit("asm", op.Relu(y), target=TARGET)
    loops = product_loops(assembly)
    assert len(set(re.findall(r"fmla\s+(v\d+)\.4s", loops[0]))) >= 20
    for body in loops:
        assert re.search(r"fmla\s+v\d+\.4s, v\d+\.4s, v\d+\.s\[", body)
        assert not re.search(r"\[sp\b|\b(dup|mov)\s+v", body)
    # Android keeps this register for itself.
    assert not re.search(r"\b[wx]18\b", assembly)
