"""The compile cache gives back only what the same compile would make, and stays within its size."""

import json
import os
import re
import shutil
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import emulator
import numpy
import onnx
import pytest
import sample_models
from command import KILN, Shell
from graphs import Graph, data, op
from text_models import parse

import kiln


class CachingShell(Shell):
    def is_hit(self, *options, model="dense.onnx"):
        return self.json("compile", model, "-o", "out.kiln", *options)["cached"]

    def entries(self):
        return sorted((self / "cache/models").iterdir())

    def save_adder(self, name, addend, **options):
        """A model that adds 40 kB of weights to its input."""
        graph = Graph(op.Add(data(10_000), numpy.arange(10_000, dtype="float32") + addend))
        onnx.save(graph.model, self / name, **options)

    def addend_of(self, model):
        numpy.save(self / "x.npy", numpy.zeros(10_000, "float32"))
        return self.json("run", model, "--input", "x.npy")["outputs"][0]["values"][0]


@pytest.fixture
def shell(tmp_path, monkeypatch):
    monkeypatch.setenv("KILN_CACHE", str(tmp_path / "cache"))
    onnx.save(sample_models.dense(), tmp_path / "dense.onnx")
    return CachingShell(tmp_path)


def test_a_hit_is_the_same_file_whatever_the_model_is_called(shell):
    assert "compiled in" in shell.output("compile", "dense.onnx")
    shutil.copy(shell / "dense.onnx", shell / "copy.onnx")
    assert "from the cache" in shell.output("compile", "copy.onnx")
    assert (shell / "copy.kiln").read_bytes() == (shell / "dense.kiln").read_bytes()


def test_every_option_is_in_the_key(shell):
    variants = [
        "--dim batch=2",
        "--dim batch=3",
        "--dim batch=2..3",
        "--shape x=4x3",
        "--shape x=5x3",
        "--dim batch=2 --precision mixed",
        "--dim batch=2 --target cpu:l2=65536",
        "--dim batch=2 --target adreno",
    ]
    assert not any(shell.is_hit(*variant.split()) for variant in variants)
    assert all(shell.is_hit(*variant.split()) for variant in variants)


def test_values_are_in_the_key(shell):
    onnx.save(parse("g (float[6] x, int64[2] to) => (float[?] y) { y = Reshape(x, to) }"), shell / "m.onnx")
    for shape in ([2, 3], [3, 2], [2, 3]):
        report = shell.json("inspect", "m.onnx", "--value", "to={},{}".format(*shape))
        assert report["outputs"][0]["shape"] == shape
    assert len(shell.entries()) == 2


@pytest.mark.parametrize("changed", ["m.onnx", "m.data"])
def test_new_weights_are_seen_though_size_and_date_stay(shell, changed):
    options = {"save_as_external_data": changed == "m.data", "location": "m.data"}
    shell.save_adder("m.onnx", 1, **options)
    assert shell.addend_of("m.onnx") == 1
    old = (shell / changed).stat()
    (shell / changed).unlink()
    shell.save_adder("m.onnx", 2, **options)
    os.utime(shell / changed, ns=(old.st_atime_ns, old.st_mtime_ns))
    assert (shell / changed).stat().st_size == old.st_size
    assert shell.addend_of("m.onnx") == 2


def copy_as_another_build(source, destination):
    binary = bytearray(source.read_bytes())
    build_id_note = re.search(rb"\x04\0\0\0.\0\0\0\x03\0\0\0GNU\0", binary, re.DOTALL)
    binary[build_id_note.end()] ^= 1
    destination.write_bytes(binary)
    destination.chmod(0o755)
    return destination


def is_hit_for(command, shell, *options, **environment):
    call = [command, "compile", "dense.onnx", "--dim", "batch=1", "--json", *options]
    return json.loads(subprocess.check_output(call, cwd=shell.folder, env=os.environ | environment))["cached"]


def test_the_build_of_kiln_is_in_the_key(shell):
    assert not is_hit_for(KILN, shell)
    assert is_hit_for(shutil.copy(KILN, shell / "same"), shell)
    assert not is_hit_for(copy_as_another_build(KILN, shell / "other"), shell)


@pytest.mark.slow
@pytest.mark.usefixtures("cuda")
def test_the_build_of_nvrtc_is_in_the_key(shell):
    other = copy_as_another_build(emulator.BUILD / "nvrtc.so", shell / "nvrtc.so")
    options = ["--target", "cuda:arch=sm_90"]
    assert not is_hit_for(KILN, shell, *options)
    assert is_hit_for(KILN, shell, *options)
    assert not is_hit_for(KILN, shell, *options, KILN_NVRTC_LIBRARY=str(other))


def test_a_damaged_entry_is_replaced(shell):
    shell.is_hit()
    (entry,) = shell.entries()
    sound = entry.read_bytes()
    for damaged in (b"", sound[:-1], sound[:-1] + bytes([sound[-1] ^ 1])):
        entry.write_bytes(damaged)
        assert not shell.is_hit()
        assert entry.read_bytes() == sound


def test_what_was_used_longest_ago_is_dropped(shell, monkeypatch):
    for addend, name in enumerate("abc"):
        shell.save_adder(name, addend)
    shell.is_hit(model="a")
    monkeypatch.setenv("KILN_CACHE_SIZE", str(shell.entries()[0].stat().st_size * 5 // 2))
    assert [shell.is_hit(model=name) for name in "bacab"] == [False, True, False, True, False]
    assert len(shell.entries()) == 2


def test_a_model_that_does_not_fit_displaces_nothing(shell, monkeypatch):
    shell.is_hit()
    small = shell.entries()
    shell.save_adder("large", 0)
    for size in ("30K", "50K"):  # Less than its weights, and less than its whole file.
        monkeypatch.setenv("KILN_CACHE_SIZE", size)
        assert not shell.is_hit(model="large")
        assert shell.entries() == small


def test_only_entries_and_abandoned_files_are_removed(shell):
    (shell / "cache/models").mkdir(parents=True)
    notes, recent, abandoned = (
        shell / f"cache/models/{name}" for name in ("notes.txt", ".kiln-1.tmp", ".kiln-2.tmp")
    )
    for path in (notes, recent, abandoned):
        path.touch()
    for path in (notes, abandoned):
        os.utime(path, (time.time() - 7200,) * 2)
    shell.is_hit()
    assert (notes.exists(), recent.exists(), abandoned.exists()) == (True, True, False)


def test_processes_share_a_cache_that_is_too_small_for_them(shell, monkeypatch):
    monkeypatch.setenv("KILN_CACHE_SIZE", "150K")
    numpy.save(shell / "x.npy", numpy.zeros(10_000, "float32"))
    for addend in range(3):
        shell.save_adder(f"{addend}.onnx", addend)

    def run(addend):
        return shell.json("run", f"{addend}.onnx", "--input", "x.npy")["outputs"][0]["values"][0]

    addends = [0, 0, 0, 1, 1, 1, 2, 2, 2, 0, 1, 2]
    with ThreadPoolExecutor(6) as pool:
        assert list(pool.map(run, addends)) == addends
    assert 0 < sum(entry.stat().st_size for entry in shell.entries()) <= 150 << 10


def test_a_model_outlives_its_entry(shell):
    kiln.compile(shell / "dense.onnx")
    model = kiln.compile(shell / "dense.onnx", threads=3)
    (entry,) = shell.entries()
    entry.write_bytes(b"")
    feeds = sample_models.dense_feeds(3)
    sample_models.assert_dense_outputs(model.run(feeds), feeds)
    assert model.threads == 3


def test_weights_that_came_in_memory_stay_off_the_disk(shell):
    script = """if True:
        import kiln, numpy, onnx
        kiln.compile(open("dense.onnx", "rb").read())
        kiln.InferenceSession(onnx.load("dense.onnx"))
        kiln.compile("dense.onnx", values={"x": numpy.ones((100, 3), "float32")})"""
    subprocess.run([sys.executable, "-c", script], cwd=shell.folder, check=True)
    assert list(shell.contents()) == [shell / "dense.onnx"]


def test_the_variants_of_a_file_are_kept(shell):
    onnx.save(parse("g (float[6] x, int64[2] to) => (float[?] y) { y = Reshape(x, to) }"), shell / "m.onnx")
    script = "import kiln, numpy; kiln.compile('m.onnx').specialize({'to': numpy.array([2, 3])})"
    subprocess.run([sys.executable, "-c", script], cwd=shell.folder, check=True)
    assert len(shell.entries()) == 1


def mode_of(path):
    return path.stat().st_mode & 0o777


def test_only_its_owner_can_read_it(shell, monkeypatch):
    monkeypatch.setenv("KILN_CACHE", "a/b")
    command = [KILN, "bench", "dense.onnx", "--target", "opencl", "--dim", "batch=1", "--runs", "1"]
    subprocess.run(command, cwd=shell.folder, umask=0, check=True)
    paths = [shell / "a", *(shell / "a").rglob("*")]
    assert {path.parent.name for path in paths if path.is_file()} == {"models", "opencl"}
    assert {(path.is_file(), mode_of(path)) for path in paths} == {(False, 0o700), (True, 0o600)}


@pytest.mark.parametrize("has_other_files", [False, True])
def test_a_cache_that_is_open_to_others_is_closed(shell, has_other_files):
    shell.is_hit()
    (entry,) = shell.entries()
    entry.chmod(0o644)
    entry.parent.chmod(0o755)
    if has_other_files:
        entry.with_name("notes.txt").touch()
    assert shell.is_hit()
    assert (mode_of(entry), mode_of(entry.parent)) == (0o600, 0o755 if has_other_files else 0o700)


@pytest.mark.parametrize(
    ("word", "is_on"),
    [*((word, False) for word in ["0", "OFF", "False", "no", "off "]), ("", True), ("1", True), ("On", True)],
)
def test_a_switch_is_no_folder(shell, monkeypatch, word, is_on):
    monkeypatch.setenv("XDG_CACHE_HOME", str(shell / "usual"))
    monkeypatch.setenv("KILN_CACHE", word)
    shell.is_hit()
    made = {path.name for path in shell.folder.iterdir()} - {"dense.onnx", "out.kiln"}
    assert made == ({"usual"} if is_on else set())


def test_rules_of_ones_own_bypass_it(shell):
    shell.is_hit()
    kiln.compile(shell / "dense.onnx")
    offered = []
    kiln.compile(shell / "dense.onnx", rules=[lambda s, block, target: bool(offered.append(block))])
    assert offered


def test_where_it_lies(shell, monkeypatch):
    monkeypatch.setenv("HOME", str(shell / "home"))
    monkeypatch.delenv("XDG_CACHE_HOME", raising=False)
    monkeypatch.setenv("KILN_CACHE", "off")
    shell.is_hit()
    assert {path.name for path in shell.folder.iterdir()} == {"dense.onnx", "out.kiln"}

    monkeypatch.delenv("KILN_CACHE")
    assert [shell.is_hit(), shell.is_hit()] == [False, True]
    assert (shell / "home/.cache/kiln/models").stat().st_mode & 0o777 == 0o700
    monkeypatch.setenv("XDG_CACHE_HOME", str(shell / "xdg"))
    assert not shell.is_hit()
    assert (shell / "xdg/kiln/models").exists()

    # Nobody asked for this folder, so its faults stop nobody.
    monkeypatch.setenv("XDG_CACHE_HOME", str(shell / "dense.onnx"))
    assert not shell.is_hit()


@pytest.mark.parametrize(
    ("variable", "value", "message"),
    [
        ("KILN_CACHE", "dense.onnx", "cannot make the folder"),
        ("KILN_CACHE_SIZE", "lots", "KILN_CACHE_SIZE is 'lots'"),
        ("KILN_CACHE_SIZE", "-1G", "KILN_CACHE_SIZE is '-1G'"),
        ("KILN_CACHE_SIZE", "99999999999G", "not a size"),
    ],
)
def test_a_wrong_setting(shell, monkeypatch, variable, value, message):
    monkeypatch.setenv(variable, value)
    assert message in shell.error("compile", "dense.onnx")


def test_a_model_with_other_weights_compiles_no_kernel_again(shell):
    def kernels():
        return {path.name: path.stat().st_ino for path in (shell / "cache/kernels").iterdir()}

    shell.save_adder("one.onnx", 1)
    shell.save_adder("two.onnx", 2)
    assert shell.addend_of("one.onnx") == 1
    stored = kernels()
    assert len(stored) == 1
    assert shell.addend_of("two.onnx") == 2
    assert kernels() == stored
    assert not shell.is_hit("--target", "cpu:arch=x86-64", model="two.onnx")
    assert len(kernels()) == 2


def test_a_damaged_kernel_is_compiled_again(shell):
    shell.save_adder("one.onnx", 1)
    shell.save_adder("two.onnx", 2)
    assert shell.addend_of("one.onnx") == 1
    [kernel] = (shell / "cache/kernels").iterdir()
    sound = kernel.read_bytes()
    kernel.write_bytes(sound[:-200] + bytes(200))
    assert shell.addend_of("two.onnx") == 2
    assert kernel.read_bytes() == sound
