"""Long work shows its progress on a terminal, and Ctrl-C ends it cleanly."""

import fcntl
import os
import pty
import re
import signal
import struct
import subprocess
import sys
import termios
import time

import numpy
import onnx
import pytest
from command import KILN
from graphs import Graph, data, op
from text_models import parse

WIPE = "\r\x1b[K"
COLUMNS = 60
ON_ONE_CORE = ["taskset", "--cpu-list", str(min(os.sched_getaffinity(0)))]
ENDLESS = """g (int64 n, float[2] x) => (float y) {
    y = Loop<body = b (int64 i, bool c, float[2] s) => (bool d, float t) {
        d = Identity(c)
        t = Neg(s)
    }>(n, "", x)
}"""


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """It is the place for the cache and for temporary files too, so that any litter shows."""
    onnx.save(Graph(*(op.Softmax(data(3, n)) for n in range(2, 800))).model, tmp_path / "long.onnx")
    onnx.save(parse(ENDLESS), tmp_path / "endless.onnx")
    numpy.savez(tmp_path / "in.npz", n=2**31 - 1, x=numpy.ones(2, "float32"))
    (tmp_path / "old").write_text("an earlier result")
    monkeypatch.chdir(tmp_path)
    for name, value in {"KILN_CACHE": tmp_path, "TMPDIR": tmp_path, "TERM": "xterm"}.items():
        monkeypatch.setenv(name, str(value))
    return tmp_path


def files_in(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def start(*arguments, stderr):
    # A shell's background jobs, which these tests may be, ignore Ctrl-C.
    command = ["env", "--default-signal=INT", *ON_ONE_CORE, *arguments]
    return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=stderr, text=True)


def interrupt_on_a_terminal(arguments, cue):
    """Sends Ctrl-C once a line matches `cue`, and returns every line that the terminal showed."""
    terminal, its_end = pty.openpty()
    fcntl.ioctl(its_end, termios.TIOCSWINSZ, struct.pack("4H", 24, COLUMNS, 0, 0))
    shown = ""
    with start(KILN, *arguments.split(), stderr=its_end) as process, open(terminal, "rb", 0) as screen:
        os.close(its_end)
        while not re.search(cue, shown):
            shown += screen.read(4096).decode()
        process.send_signal(signal.SIGINT)
        assert process.communicate()[0] == ""
        assert process.returncode == -signal.SIGINT
        with pytest.raises(OSError, match="Input/output error"):  # How a terminal says that it has ended.
            while True:
                shown += screen.read(4096).decode()
    return shown.split(WIPE)


def test_a_compile_shows_progress_and_leaves_nothing_when_stopped(folder):
    before = files_in(folder)
    lines = interrupt_on_a_terminal("compile long.onnx -o old", r" s  \[[= ]+\] \d+/\d+  (sched|gener)")
    assert lines[-1] == ""
    assert all(len(line) < COLUMNS and line.isprintable() for line in lines)
    assert files_in(folder) == before


@pytest.mark.parametrize("command", ["run -o old", "bench", "profile --html old"])
def test_a_run_shows_progress_and_can_be_stopped(folder, command):
    assert interrupt_on_a_terminal(f"{command} endless.onnx --input in.npz", "running")[-1] == ""
    assert (folder / "old").read_text() == "an earlier result"


@pytest.mark.usefixtures("folder")
def test_a_pipe_gets_no_progress():
    with start(KILN, "compile", "long.onnx", stderr=subprocess.PIPE) as process:
        time.sleep(0.7)
        process.send_signal(signal.SIGINT)
        assert process.communicate() == ("", "")


def test_ctrl_c_stops_a_compile_in_python_and_the_next_one_works(folder):
    script = """if True:
        import kiln, numpy, os, signal, threading
        try:
            threading.Timer(0.3, os.kill, [os.getpid(), signal.SIGINT]).start()
            kiln.compile("long.onnx")
        except KeyboardInterrupt:
            model = kiln.compile("endless.onnx")
            print(model.run({"n": numpy.array(3), "x": numpy.ones(2, "float32")})["y"])"""
    with start(sys.executable, "-c", script, stderr=subprocess.PIPE) as process:
        assert process.communicate() == ("[-1. -1.]\n", "")
    # Had the first compile gone on to its end, the cache would hold it too.
    assert len(list((folder / "models").iterdir())) == 1
