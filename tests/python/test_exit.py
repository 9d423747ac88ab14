"""Python leaves quietly, whatever daemon threads are doing in Kiln."""

import os
import subprocess
import sys

import onnx
import pytest
from text_models import parse

PRODUCT = "g (float[256, 256] x) => (y) { p = MatMul(x, x)  s = Softmax(p)  y = MatMul(s, x) }"
ENDLESS = """g (int64 n, float[2] x) => (float y) {
    y = Loop<body = b (int64 i, bool c, float[2] s) => (bool d, float t) {
        d = Identity(c)  t = Neg(s) }>(n, "", x)
}"""

PRELUDE = """
import atexit, os, sys, threading, time, numpy
x = numpy.ones((256, 256), "float32")

def keep(job):
    def repeat():
        while True:
            job()
    threading.Thread(target=repeat, daemon=True).start()
"""

JOBS = {
    "running": "model.run({'x': x})",
    "copying inputs": "model.run({'x': x.T})",
    "looping": "endless.run({'n': numpy.array(2**31 - 1), 'x': x[0, :2]})",
    "compiling": "kiln.compile('product.onnx')",
    "in a rule": "kiln.compile('product.onnx', rules=[lambda *_: bool(time.sleep(0.02))])",
    "stuck in a rule": "kiln.compile('product.onnx', rules=[lambda *_: threading.Event().wait()])",
    "authoring": "kiln.compute((8,), lambda i: time.sleep(0.001) or kiln.cast(i, numpy.float32))",
    "saving and loading": "model.save('m.kiln') or kiln.load('m.kiln')",
    "tuning": "kiln.tune('product.onnx', 'tuning.db')",
    "idle": "time.sleep(1)",
}


@pytest.fixture
def leave(tmp_path):
    """Runs a script, and returns its status and what it has printed."""
    onnx.save(parse(PRODUCT), tmp_path / "product.onnx")
    onnx.save(parse(ENDLESS), tmp_path / "endless.onnx")

    def run(script):
        environment = os.environ | {"TMPDIR": str(tmp_path)}
        command = [sys.executable, "-c", PRELUDE + script]
        done = subprocess.run(
            command, cwd=tmp_path, env=environment, capture_output=True, text=True, timeout=120
        )
        return done.returncode, done.stdout, done.stderr

    return run


@pytest.mark.parametrize("job", JOBS)
def test_leaving_is_silent(leave, job):
    script = f"""
import kiln
model, endless = kiln.compile("product.onnx"), kiln.compile("endless.onnx")
for _ in range(2):
    keep(lambda: {JOBS[job]})
time.sleep(0.3)
print("bye")"""
    assert leave(script) == (0, "bye\n", "")


def test_the_status_stays_though_a_thread_never_stops(leave):
    script = """
import kiln
inside = threading.Event()
keep(lambda: kiln.compile("product.onnx", rules=[lambda *_: inside.set() or threading.Event().wait()]))
inside.wait()
sys.exit(7)"""
    assert leave(script) == (7, "", "")


def test_an_exit_handler_may_wait_for_a_thread_that_uses_kiln(leave):
    """The handler is older than Kiln's own, and so runs later."""
    script = """
leaving = threading.Event()
thread = threading.Thread(target=lambda: leaving.wait() and print(len(model.run({"x": x}))), daemon=True)
atexit.register(lambda: leaving.set() or thread.join())
import kiln
model = kiln.compile("product.onnx")
thread.start()"""
    assert leave(script) == (0, "1\n", "")
