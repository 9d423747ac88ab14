"""Uses the files in this folder through the Python interface, and checks every result."""

import sys
from pathlib import Path

import ml_dtypes
import numpy as np

import kiln

HERE = Path(__file__).parent


def check_model(model):
    stream = model.stream()
    first = stream.run({"x": np.array([[1, 2, 3]], "float32"), "picks": np.array([2, 1, 0])})
    np.testing.assert_array_equal(first["picked"], np.array([[6, 4, 2]], ml_dtypes.bfloat16), strict=True)
    assert first["squeezed"].shape == (3,)
    assert ((first["noise"] >= 0) & (first["noise"] < 1)).all()
    assert len(set(first["noise"].flat)) == 3

    one = np.array([[4]], "float32")
    second = stream.run({"x": one, "picks": np.array([1])})
    assert (second["picked"].item(), second["squeezed"].shape) == (4, ())
    np.testing.assert_raises_regex(
        kiln.Error, "the index 9 is outside", stream.run, {"x": one, "picks": np.array([9])}
    )
    assert stream.state["past"].tolist() == [[2, 4, 6, 8]]


def replay_a_trace():
    a = kiln.placeholder((kiln.dim("n"), 4), "float32", name="a")
    codes = kiln.placeholder((4, 8), "int8", name="codes")
    k = kiln.reduce_axis(4, name="k")
    c = kiln.compute(
        (a.shape[0], 8), lambda i, j: kiln.sum(a[i, k] * codes[k, j].astype("float32"), axis=k), name="c"
    )
    schedule = kiln.Schedule(inputs=[a, codes], outputs=[c])
    schedule.replay((HERE / "product.trace").read_text())
    feeds = {"a": np.arange(56, dtype="float32").reshape(14, 4), "codes": np.eye(4, 8, dtype="int8")}
    np.testing.assert_array_equal(kiln.build(schedule).run(feeds)["c"], feeds["a"] @ feeds["codes"])


check_model(kiln.load(HERE / sys.argv[1]))
replay_a_trace()
print("passed")
