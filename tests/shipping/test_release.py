"""What `make wheels` adds to dist/: that it suits an old Linux, and that the manual can be followed with it.

The toolchain's sysroots are a real glibc 2.28, so programs are started with their loaders.
"""

import re
import sys
import tarfile
from pathlib import Path

import numpy as np
import onnx
import pytest
from binaries import assert_is_small_and_plain, needed_libraries
from graphs import assert_close, onnx_runtime
from pages import ROOT, follow, output_of
from sample_models import DIGITS
from wheels import RELEASE_PYTHONS, install, wheel_for

import kiln

TOOLCHAIN = ROOT / "build-wheels/toolchain"
SAMPLES = DIGITS / "samples.npz"


def on_old_linux(processor, *folders):
    """The start of a command that sees only glibc 2.28, the unwinder, and the libraries in these folders."""
    triple = f"{processor}-conda-linux-gnu"
    sysroot = TOOLCHAIN / triple / "sysroot"
    [loader] = sysroot.glob("lib64/ld-2.28.so")
    [unwinder] = TOOLCHAIN.glob(f"lib/gcc/{triple}/*/libgcc_s.so.1")
    path = ":".join(map(str, [sysroot / "lib64", sysroot / "usr/lib64", *folders, unwinder.parent]))
    emulator = ["qemu-aarch64"] if processor == "aarch64" else []
    return [*emulator, loader, "--inhibit-cache", "--library-path", path]


@pytest.mark.parametrize("python", RELEASE_PYTHONS)
def test_a_wheel_deserves_its_tag(python):
    wheel = wheel_for(python)
    assert wheel.name.endswith("-manylinux_2_28_x86_64.whl")
    verdict = " ".join(output_of(sys.executable, "-m", "auditwheel", "show", wheel).split())
    assert int(re.search(r'platform tag: "manylinux_2_(\d+)_x86_64"', verdict)[1]) <= 28


@pytest.mark.parametrize("python", RELEASE_PYTHONS)
def test_a_wheel_runs_on_the_oldest_glibc(python, tmp_path):
    venv = install(python, tmp_path)
    script = f"""
import ctypes, kiln, numpy
print(kiln.compile("{DIGITS}/digits.onnx").run(dict(numpy.load("{SAMPLES}")))["probabilities"].argmax(1))
version = ctypes.CDLL(None).gnu_get_libc_version
version.restype = ctypes.c_char_p
print(version().decode())
"""
    command = on_old_linux("x86_64", Path(python).parents[1] / "lib")
    assert output_of(*command, venv / "bin/python", "-c", script) == "[0 1 2 3 4 5 6 7 8 9]\n2.28\n"


@pytest.mark.parametrize(("processor", "arch"), [("x86_64", "x86-64"), ("aarch64", "aarch64")])
def test_an_archive_of_the_runtime(processor, arch, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    [archive] = ROOT.glob(f"dist/kiln-runtime-*-linux-{processor}.tar.gz")
    with tarfile.open(archive) as opened:
        opened.extractall(filter="data")
    [prefix] = tmp_path.iterdir()
    library = prefix / "lib/libkiln_runtime.so.1"
    assert_is_small_and_plain(library, tmp_path)
    assert "libstdc++" not in needed_libraries(library)

    triple = f"{processor}-conda-linux-gnu"
    compiler = [TOOLCHAIN / "bin/clang", f"--target={triple}", "-fuse-ld=lld", "-I", prefix / "include"]
    output_of(*compiler, ROOT / "examples/c/run_model.c", library, "-o", "run_model")
    kiln.compile(DIGITS / "digits.onnx", target=f"cpu:arch={arch}").save("digits.kiln")
    images = np.load(SAMPLES)["image"]
    images.tofile("input0.bin")

    command = on_old_linux(processor, library.parent)
    output_of(*command, "./run_model", "digits.kiln", ".", "10x1x28x28")
    expected = onnx_runtime(onnx.load(DIGITS / "digits.onnx"))({"image": images})
    assert_close([np.fromfile("output0.bin", "float32").reshape(10, 10)], expected)


@pytest.fixture(scope="module")
def reader(tmp_path_factory):
    """One environment with the stable-ABI wheel, in which the pages install whatever else they need."""
    python = next(python for python in RELEASE_PYTHONS if "abi3" in wheel_for(python).name)
    return wheel_for(python), install(python, tmp_path_factory.mktemp("reader"))


@pytest.mark.parametrize(
    ("name", "result"),
    [
        ("getting-started", "agrees with the interpreter"),
        ("deploy", "\n9: "),
        ("quantized", "matmul in int8"),
        ("language-models", "Paris"),
        ("pytorch", "agrees with the interpreter"),
    ],
)
def test_a_new_user_follows_a_page(name, result, reader, tmp_path):
    wheel, venv = reader
    (tmp_path / "dist").mkdir()
    for file in [wheel, *ROOT.glob("dist/kiln-runtime-*")]:
        (tmp_path / "dist" / file.name).symlink_to(file)
    assert result in follow(f"docs/{name}.md", tmp_path, venv)
