"""`kiln tune` and `kiln merge`, with the built-in rules and a real clock. No test asks who wins."""

import os
import pty
import subprocess
import sys

import numpy as np
import onnx
import pytest
from emulator import RUN
from graphs import Graph, assert_close, data, op, weights
from opencl_tools import KILN, call
from pages import fenced_blocks
from tuning_tools import PLENTY, column, query, sums

import kiln

PRODUCT = Graph(op.MatMul(data(4, 16), weights(16, 64)))
TUNE = [KILN, "tune", "product.onnx", "--db", "tuning.db", "--budget", "1h", "--threads", "1"]


@pytest.fixture(autouse=True)
def _in_a_folder(db, monkeypatch):
    monkeypatch.chdir(db.parent)
    onnx.save(PRODUCT.model, "product.onnx")


def test_tuning_merging_and_compiling(db):
    assert "none is left" in call(TUNE)
    assert column(db, "SELECT detail FROM trials WHERE outcome IN ('failed', 'begun')") == []
    assert "tried 0 candidates" in call(TUNE)

    # Whether or not it won, this candidate is a record from here on.
    [(decisions,)] = query(db, "SELECT min(decisions) FROM trials WHERE subject LIKE 'panel/%'")
    query(db, "DELETE FROM records")
    copy = "SELECT target, subject, decisions, label, 0 FROM trials WHERE decisions = ?"
    query(db, f"INSERT INTO records {copy}", decisions)
    assert call([KILN, "merge", db, "--db", "all.db"]) == ""
    emit = [KILN, "compile", "product.onnx", "--emit", "graph"]
    assert call([*emit, "--tuning", "all.db"]) != call(emit)

    call([KILN, "compile", "product.onnx", "--tuning", "all.db"])
    [(name, x)] = PRODUCT.feeds().items()
    w = onnx.numpy_helper.to_array(PRODUCT.model.graph.initializer[0])
    assert_close(kiln.load("product.kiln").run({name: x}).values(), [x @ w])


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        ("tune product.onnx", 2, "--db is required"),
        ("tune product.onnx --db tuning.db --budget soon", 2, "such as 90s"),
        ("tune product.onnx --db tuning.db --budget 0s", 2, "above zero"),
        ("tune product.onnx --db tuning.db --time-limit 5ms", 2, "--time-limit 5ms"),
        ("tune product.onnx --db tuning.db --target abacus", 1, "abacus"),
        ("tune missing.onnx --db tuning.db", 1, "missing.onnx"),
        ("tune product.onnx --db product.onnx", 2, "would overwrite the model"),
        ("tune product.onnx --db missing/tuning.db", 1, "No such file"),
        ("compile product.onnx --tuning tuning.db", 1, "No such file"),
        ("merge missing.db --db tuning.db", 1, "missing.db"),
    ],
)
def test_a_bad_call_changes_nothing(db, arguments, status, message):
    result = subprocess.run([KILN, *arguments.split()], capture_output=True, text=True)
    assert (result.returncode, result.stdout, result.stderr[:7]) == (status, "", "error: ")
    assert message in result.stderr
    assert os.listdir() == ["product.onnx"]
    assert onnx.load("product.onnx") == PRODUCT.model


def test_python_shows_progress_on_a_terminal_and_only_there():
    script = """
import sys, time, kiln
kiln.tune("sum.onnx", sys.argv[1], rules=[lambda *_: time.sleep(0.2) or True], budget=77)
"""
    onnx.save(sums(16).model, "sum.onnx")
    command = [sys.executable, "-c", script]
    assert subprocess.run([*command, "piped.db"], capture_output=True, check=True).stderr == b""
    terminal, its_end = pty.openpty()
    with open(terminal, "rb", 0) as screen, open(its_end, "wb") as stderr:
        subprocess.run([*command, "shown.db"], stderr=stderr, env=os.environ | {"TERM": "xterm"}, check=True)
        assert b"0/77 s  tuning" in screen.read(4096)


@pytest.mark.slow
def test_a_process_that_has_used_its_gpu_tunes_in_another(db):
    graph = sums(4096)
    feeds, options = graph.feeds(), {"target": "opencl"}
    kiln.compile(graph.model, **options).run(feeds)
    with pytest.raises(kiln.Error, match="the work cannot be sent there"):
        kiln.tune(graph.model, db, rules=[lambda *_: False], **options)

    report = kiln.tune(graph.model, db, budget=PLENTY, **options)
    assert (report.tried > 0, report.is_complete, report.failures) == (True, True, [])
    [total] = kiln.compile(graph.model, tuning=db, **options).run(feeds).values()
    np.testing.assert_array_equal(total, feeds["x0"] + feeds["x1"])


@pytest.mark.slow
def test_cuda_on_the_emulator(db):
    onnx.save(sums(256).model, "product.onnx")
    assert "none is left" in call([RUN, *TUNE, "--target", "cuda"])
    assert set() < set(column(db, "SELECT outcome FROM trials")) <= {"won", "kept", "lost"}


def test_the_manual_has_the_schema(db):
    kiln.merge_tuning(db)
    [schema] = [text for language, text in fenced_blocks("docs/formats.md") if language == "sql"]
    assert (
        "".join(f"{sql};\n" for sql in column(db, "SELECT sql FROM sqlite_schema WHERE sql NOTNULL"))
        == schema
    )
