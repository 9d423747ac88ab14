"""The compile cache follows a tuning database."""

import onnx
import pytest
from graphs import Graph, data, op, weights
from tuning_tools import query, tune_by_count

import kiln

MODEL = Graph(op.MatMul(data(48, 64), weights(64, 32))).model


def test_a_new_record_is_not_hidden_by_an_old_entry(db, tmp_path, monkeypatch):
    path = tmp_path / "m.onnx"
    onnx.save(MODEL, path)
    untuned = kiln.compile(MODEL).memory.code_bytes
    tune_by_count(lambda model: [2 if model.memory.code_bytes == untuned else 1], MODEL, db)
    tuned = kiln.compile(path, tuning=db).memory.code_bytes
    assert tuned != untuned

    def compile_twice():
        """The second compile waits for what the first stores."""
        sizes = [kiln.compile(path, tuning=db).memory.code_bytes for _ in range(2)]
        return sizes, len(list((tmp_path / "models").iterdir()))

    monkeypatch.setenv("KILN_CACHE", str(tmp_path))
    assert compile_twice() == ([tuned] * 2, 1)
    query(db, "UPDATE trials SET written_at = 1")
    assert compile_twice() == ([tuned] * 2, 1)
    query(db, "UPDATE records SET decisions = '{}'")
    assert compile_twice() == ([untuned] * 2, 2)

    for _ in range(2):
        with pytest.warns(match="no records for the target"):
            kiln.compile(path, tuning=db, target="cpu:l2=65536")
