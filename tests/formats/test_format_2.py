"""The samples of format 2 work, and the manual specifies all that is in them."""

import re
import struct
import sys
from pathlib import Path

import pytest
from opencl_tools import KILN, call
from specified_reader import SpecifiedReader
from text_models import parse

import kiln

SAMPLES = Path(__file__).with_name("2")


@pytest.mark.parametrize("name", ["cpu.kiln", "opencl.kiln"])
def test_the_python_script(name):
    assert call([sys.executable, SAMPLES / "script.py", name]) == "passed\n"


def test_ir_text():
    text = call([KILN, "opt", SAMPLES / "functions.kir"])
    assert re.findall(r"^func (\w+)", text, re.MULTILINE) == ["strided", "bytes", "ahead"]
    assert call([KILN, "opt", SAMPLES / "printed.kir"]) == text


def test_a_file_for_two_architectures():
    program = as_specified(SAMPLES / "cuda.kiln")
    assert "sm_80+sm_90" in call([KILN, "inspect", SAMPLES / "cuda.kiln"])
    assert program["features"] == ["sm_80", "sm_90"]
    assert {len(kernel["later_cubins"]) for kernel in program["kernels"]} == {1}


def test_the_manual_has_the_tensors_of_a_launch():
    program = as_specified(SAMPLES / "cpu.kiln")
    launches = [fields for kind, fields in program["instructions"] if kind == "Launch"]
    assert all(len(one["reads"]) + len(one["writes"]) == len(one["buffers"]) for one in launches)
    bfloat16 = 12
    assert any(operand["dtype"] == bfloat16 for one in launches for operand in one["writes"])


def as_specified(path):
    file = path.read_bytes()
    reader = SpecifiedReader(file[72 : 72 + struct.unpack_from("<Q", file, 16)[0]], 2)
    program = reader.read("Program")
    assert reader.rest == b""
    return program


def test_the_manual_has_the_records_of_state(tmp_path):
    text = """g (float[1, n] x, float[1, m] past) => (y, present) {
        present = Concat<axis = 1>(past, x) y = Neg(present)
    }"""
    kiln.compile(parse(text), state="auto").save(tmp_path / "a.kiln")
    program = as_specified(tmp_path / "a.kiln")
    [state] = program["states"]
    assert (state["input"]["name"], state["output"], state["axis"], state["grows"]) == (
        "past",
        "present",
        1,
        1,
    )
    assert len(dict(program["instructions"])["Update"]["shape"]) == 2


def test_the_manual_has_what_format_2_adds(tmp_path):
    text = """g (float[n] x, float[1] scale) => (y) <float[1] scale = {2}> {
        noise = RandomNormalLike(x) scaled = Mul(noise, scale) y = Squeeze(scaled)
    }"""
    kiln.compile(parse(text)).save(tmp_path / "a.kiln")
    program = as_specified(tmp_path / "a.kiln")
    assert program["defaults"] == ["scale"]
    assert "Draw" in dict(program["instructions"])
    assert [port["rank"] is None for port in program["inputs"] + program["outputs"]] == [True, False]
