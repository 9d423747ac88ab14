"""PyTorch may keep a tensor's negation as a flag, and hand out the data without it."""

import importlib

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from onnx import helper
from text_models import parse

import kiln

COPY = parse("g (float[1] x) => (float[1] y) { y = Identity(x) }")


class LazilyNegated:
    """Acts as such a tensor does."""

    def __init__(self, value):
        self.stored = -np.array([value], "float32")
        self.__dlpack__, self.__dlpack_device__ = self.stored.__dlpack__, self.stored.__dlpack_device__

    def resolve_conj(self):
        return self

    def resolve_neg(self):
        return -self.stored


def from_torch(value):
    return importlib.import_module("torch").tensor([complex(0, -value)]).conj().imag


@pytest.fixture(params=[LazilyNegated, pytest.param(from_torch, marks=pytest.mark.slow)])
def lazily(request):
    return request.param


def test_an_input_keeps_its_sign(lazily):
    assert_array_equal(kiln.compile(COPY).run({"x": lazily(3)})["y"], [3])
    assert_array_equal(kiln.InferenceSession(COPY).run(None, {"x": lazily(3)}), [[3]])
    assert_array_equal(kiln.backend.run_node(helper.make_node("Relu", ["x"], ["y"]), [lazily(3)]), [[3]])


def test_a_value_keeps_its_sign(lazily):
    assert_array_equal(kiln.compile(COPY, values={"x": lazily(3)}).run({})["y"], [3])
    resize = parse('g (float[2] x, float[1] scale) => (float[?] y) { y = Resize(x, "", scale) }')
    assert kiln.compile(resize).run({"x": np.ones(2, "float32"), "scale": lazily(3)})["y"].shape == (6,)
