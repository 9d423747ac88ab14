"""Models reach other processes by pickle and by fork."""

import copy
import multiprocessing
import os
import pickle
import threading
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import contextmanager

import numpy as np
import onnx
import pytest
import sample_models
from sample_models import assert_dense_outputs, dense_feeds
from text_models import floats, parse

import kiln

pytestmark = pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")

THREADS = os.cpu_count() + 1
RESHAPE = parse("g (float[6] x, int64[2] shape) => (float[?] y) { y = Reshape(x, shape) }")


@pytest.fixture(scope="module")
def dense():
    return kiln.compile(sample_models.dense(), dims={"batch": (1, 4096)}, threads=THREADS)


def check(model, batch=7):
    assert_dense_outputs(model.run(dense_feeds(batch)), dense_feeds(batch))


def reshaped(model, *shape):
    return model.run({"x": floats(6), "shape": np.array(shape)})["y"].shape


@pytest.mark.parametrize("protocol", range(pickle.HIGHEST_PROTOCOL + 1))
def test_a_model_pickles(dense, protocol):
    twin = pickle.loads(pickle.dumps(dense, protocol))
    check(twin)
    assert (repr(twin), twin.dims, twin.threads) == (repr(dense), dense.dims, THREADS)


def test_a_model_copies(dense):
    check(copy.copy(dense))
    check(copy.deepcopy(dense))


def test_a_model_for_another_machine_pickles(tmp_path):
    model = kiln.compile(sample_models.dense(), target="adreno", dims={"batch": 1})
    model.save(tmp_path / "a.kiln")
    pickle.loads(pickle.dumps(model)).save(tmp_path / "b.kiln")
    assert (tmp_path / "a.kiln").read_bytes() == (tmp_path / "b.kiln").read_bytes()


def test_a_damaged_pickle_is_refused(dense):
    with pytest.raises(kiln.Error, match="damaged"):
        pickle.loads(pickle.dumps(dense).replace(b"negated", b"nEgated"))


def test_a_session_pickles():
    session = pickle.loads(pickle.dumps(kiln.InferenceSession(sample_models.dense())))
    z, negated = session.run(None, dense_feeds(2))
    assert_dense_outputs({"z": z, "negated": negated}, dense_feeds(2))


def test_a_specializing_model_pickles_without_its_file(tmp_path):
    onnx.save(RESHAPE, tmp_path / "m.onnx")
    model = kiln.compile(tmp_path / "m.onnx")
    reshaped(model, 2, 3)
    pickled = pickle.dumps(model)
    (tmp_path / "m.onnx").unlink()
    assert reshaped(pickle.loads(pickled), 3, 2) == (3, 2)


def test_a_new_process_runs_a_model_that_it_is_sent(dense):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        assert_dense_outputs(pool.submit(dense.run, dense_feeds(5)).result(), dense_feeds(5))


def in_a_fork(action):
    child = multiprocessing.get_context("fork").Process(target=action, daemon=True)
    child.start()
    child.join(60)
    assert child.exitcode == 0


@contextmanager
def meanwhile(action):
    """Another thread repeats `action`."""
    stop = threading.Event()

    def repeat():
        while not stop.is_set():
            action()

    with ThreadPoolExecutor(1) as pool:
        busy = pool.submit(repeat)
        try:
            yield
        finally:
            stop.set()
        busy.result()


def test_a_fork_runs_a_model_that_another_thread_was_running():
    model = kiln.compile(sample_models.dense(), threads=2)
    with meanwhile(lambda: check(model, 4000)):
        for _ in range(10):
            in_a_fork(lambda: check(model, 4000))


def test_a_fork_runs_a_model_that_another_thread_was_loading(dense):
    pickled = pickle.dumps(dense)
    latest = [dense]

    def load():
        latest[0] = pickle.loads(pickled)
        check(latest[0])

    with meanwhile(load):
        for _ in range(20):
            in_a_fork(lambda: check(latest[0]))


def test_a_fork_compiles_while_its_parent_fills_the_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("KILN_CACHE", str(tmp_path))
    onnx.save(RESHAPE, tmp_path / "m.onnx")
    model = kiln.compile(tmp_path / "m.onnx")
    assert reshaped(model, 2, 3) == (2, 3)

    def compile_another():
        assert reshaped(model, 3, 2) == (3, 2)

    in_a_fork(compile_another)
