"""Uses the files in this folder through the first release's Python interface, and checks every result."""

import tempfile
from pathlib import Path

import numpy as np

import kiln

HERE = Path(__file__).parent
X = (np.arange(4000, dtype="float32") % 7 - 3).reshape(1000, 4)
W = np.outer(np.arange(1, 5), np.arange(1, 9)).astype("float32")
FEEDS = {"x": X, "trips": np.array(3), "flip": np.array(True)}


def check_results(layer, waves, positives, doubled):
    np.testing.assert_array_equal(layer, np.maximum(X @ W, 0), strict=True)
    np.testing.assert_allclose(waves, np.sin(X).reshape(-1, 8), atol=1e-6, strict=True)
    np.testing.assert_array_equal(positives, np.array(np.nonzero(X > 0)), strict=True)
    np.testing.assert_array_equal(doubled, -8 * X, strict=True)


def check_model(model):
    assert model.dims == {"n": (1, 1024)}
    assert (model.inputs[0].name, model.inputs[0].dtype, model.inputs[0].shape) == ("x", "float32", ("n", 4))
    assert [port.name for port in model.outputs] == ["layer", "waves", "positives", "doubled"]
    check_results(**model.run(FEEDS))
    np.testing.assert_array_equal(model.run(FEEDS | {"flip": np.array(False)})["doubled"], 8 * X)
    np.testing.assert_raises(kiln.Error, model.run, FEEDS | {"x": X[:3]})


def load_a_model():
    model = kiln.load(HERE / "cpu.kiln", threads=2)
    assert (model.target.partition(":")[0], model.threads) == ("cpu", 2)
    check_model(model)


def compile_a_model():
    model = kiln.compile(
        HERE / "model.onnx", target="cpu", dims={"n": (1, 1024)}, precision="fp32", threads=2
    )
    with tempfile.TemporaryDirectory() as folder:
        model.save(f"{folder}/model.kiln")
        check_model(kiln.load(f"{folder}/model.kiln"))


def run_a_session():
    session = kiln.InferenceSession(str(HERE / "model.onnx"))
    assert [port.name for port in session.get_inputs()] == list(FEEDS)
    check_results(*session.run(None, FEEDS))


def write_a_kernel():
    a = kiln.placeholder((kiln.dim("n"), 4), "float32", name="a")
    b = kiln.placeholder((4, 8), "float32", name="the weights")
    k = kiln.reduce_axis(4, name="k")
    c = kiln.compute((a.shape[0], 8), lambda i, j: kiln.sum(a[i, k] * b[k, j], axis=k), name="c")

    by_hand = kiln.Schedule(inputs=[a, b], outputs=[c])
    i, j, r = by_hand.get_loops(by_hand.get_block("c"))
    tiles, lanes = by_hand.split(j, [None, 4])
    by_hand.reorder(tiles, r, lanes)
    by_hand.vectorize(lanes)
    by_hand.parallel(i)
    np.testing.assert_raises(kiln.ScheduleError, by_hand.parallel, r)

    replayed = kiln.Schedule(inputs=[a, b], outputs=[c])
    replayed.replay((HERE / "product.trace").read_text())
    assert "parallel for" in str(replayed)

    for schedule in (by_hand, replayed):
        outputs = kiln.build(schedule, target="cpu").run({"a": X[:7], "the weights": W})
        np.testing.assert_array_equal(outputs["c"], X[:7] @ W)


load_a_model()
compile_a_model()
run_a_session()
write_a_kernel()
print("passed")
