"""What the first release wrote, and programs that were written for it, work with this one."""

import re
import struct
import sys
from pathlib import Path

import pytest
from opencl_tools import BUILD, KILN, call
from pages import ROOT
from sample_models import xxh3
from specified_reader import SpecifiedReader

import kiln

SAMPLES = Path(__file__).with_name("1")
MODELS = ["cpu.kiln", "opencl.kiln", "adreno.kiln"]


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    path = tmp_path_factory.mktemp("formats") / "program"
    flags = ["-std=c99", "-Wall", "-Wextra", "-Werror", "-I", ROOT / "include"]
    libraries = ["-L", BUILD, f"-Wl,-rpath,{BUILD}", "-lkiln_runtime", "-lm"]
    call(["clang-19", *flags, SAMPLES / "program.c", "-o", path, *libraries])
    return path


@pytest.mark.parametrize("name", MODELS)
def test_the_c_program(program, name):
    assert call([program, SAMPLES / name]) == "passed\n"


def test_the_python_script():
    assert call([sys.executable, SAMPLES / "script.py"]) == "passed\n"


def test_ir_text():
    text = call([KILN, "opt", SAMPLES / "functions.kir"])
    assert re.findall(r"^func (\w+)", text, re.MULTILINE) == ["blocks", "statements", "arithmetic", "threads"]
    assert call([KILN, "opt", SAMPLES / "printed.kir"]) == text


def test_a_file_says_nothing_of_the_build_that_made_it(tmp_path):
    """The command and the Python extension are two programs, each with a build ID of its own."""
    kiln.compile((SAMPLES / "model.onnx").read_bytes(), dims={"n": 2}).save(tmp_path / "a.kiln")
    call([KILN, "compile", SAMPLES / "model.onnx", "--dim", "n=2", "-o", tmp_path / "b.kiln"])
    contents = (tmp_path / "a.kiln").read_bytes()
    assert contents == (tmp_path / "b.kiln").read_bytes()
    assert kiln.__version__.encode() not in contents


@pytest.mark.parametrize("name", MODELS)
@pytest.mark.parametrize("expected_version", [1, 2], ids=["as released", "saved again"])
def test_the_manual_is_enough_to_read_a_file(name, expected_version, tmp_path):
    kiln.load(SAMPLES / name).save(tmp_path / name)
    file = ((SAMPLES if expected_version == 1 else tmp_path) / name).read_bytes()
    magic, version, *sections, checksum = struct.unpack_from("<8s8Q", file)
    assert (magic.hex(" "), version, checksum) == (
        "89 4b 49 4c 4e 0d 0a 00",
        expected_version,
        xxh3(file[:64]),
    )
    sizes = sections[::2]
    code_end = 72 + sizes[0] + sizes[1]
    parts = file[72 : 72 + sizes[0]], file[72 + sizes[0] : code_end], file[code_end + -code_end % 16384 :]
    assert [number for part in parts for number in (len(part), xxh3(part))] == sections

    reader = SpecifiedReader(parts[0], version)
    program, model = reader.read("Program"), kiln.load(SAMPLES / name)
    assert (reader.rest, program["target"]) == (b"", model.target)
    assert {"name": "n", "min": 1, "max": 1024} in program["dims"]
    assert [(port["name"], port["dtype"]) for port in program["inputs"]] == [
        ("x", 10),
        ("trips", 4),
        ("flip", 0),
    ]
    assert {kind for kind, _ in program["instructions"]} == set(reader.instructions.values()) - {
        "Draw",
        "Update",
    }
    launches = [fields for kind, fields in program["instructions"] if kind == "Launch"]
    assert [fields["nodes"] for fields in launches] == [list(launch.nodes) for launch in model.launches]
    assert bool(program["images"]) == (name == "adreno.kiln")
