"""What the first release wrote, and programs that were written for it, work with this one."""

import re
import struct
import sys
from pathlib import Path

import pytest
from manual import ROOT
from opencl_tools import BUILD, KILN, call
from sample_models import xxh3
from text_models import parse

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


class SpecifiedReader:
    """Knows the records only from their table in the manual."""

    def __init__(self, data, version):
        page = (ROOT / "docs/formats.md").read_text()
        rows = re.findall(r"^\| `(\w+)` \| (`\S+ \w+`.*) \|$", page, re.MULTILINE)
        self.records = {name: re.findall(r"`(\S+) (\w+)`", fields) for name, fields in rows}
        for name, absent in re.findall(rf"^\| `(\w+)` .* Format {version} has no (.*)", page, re.MULTILINE):
            self.records[name] = [own for own in self.records[name] if f"`{own[1]}`" not in absent]
        self.instructions = dict(re.findall(r"(\d) `(\w+)`", re.search("then a record: (.*)", page)[1]))
        self.rest = data

    def read(self, kind):
        if kind == "text":
            return bytes(self.read("u8[]")).decode()
        if kind == "Instruction":
            name = self.instructions[str(self.read("u8"))]
            return name, self.read(name)
        if kind.endswith("?"):
            return self.read(kind[:-1]) if self.read("u8") else None
        if many := re.fullmatch(r"(\w+)\[(\d?)]", kind):
            return [self.read(many[1]) for _ in range(int(many[2] or self.read("u32")))]
        if kind in self.records:
            return {name: self.read(own) for own, name in self.records[kind]}
        width = 4 if kind in ("size", "slot", "dim") else int(kind[1:]) // 8
        number, self.rest = self.rest[:width], self.rest[width:]
        assert len(number) == width
        return int.from_bytes(number, "little", signed=kind == "i64")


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


def as_specified(model, folder):
    model.save(folder / "a.kiln")
    file = (folder / "a.kiln").read_bytes()
    reader = SpecifiedReader(file[72 : 72 + struct.unpack_from("<Q", file, 16)[0]], 2)
    program = reader.read("Program")
    assert reader.rest == b""
    return program


def test_the_manual_has_the_records_of_state(tmp_path):
    text = """g (float[1, n] x, float[1, m] past) => (y, present) {
        present = Concat<axis = 1>(past, x) y = Neg(present)
    }"""
    program = as_specified(kiln.compile(parse(text), state="auto"), tmp_path)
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
    program = as_specified(kiln.compile(parse(text)), tmp_path)
    assert program["defaults"] == ["scale"]
    assert "Draw" in dict(program["instructions"])
    assert [port["rank"] is None for port in program["inputs"] + program["outputs"]] == [True, False]
