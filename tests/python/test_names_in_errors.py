"""A name from a model cannot command the terminal that shows an error."""

import pytest
from graphs import Graph, data, op

import kiln


def test_an_input_that_decides_a_shape(tmp_path):
    reshaped = op.Reshape(data(6), data(2, dtype="int64", name="a\x1b[2J"), name="b\x1b[2J")
    with pytest.raises(kiln.Error, match=r"a\\x1b") as error:
        kiln.compile(Graph(reshaped).model).save(tmp_path / "m.kiln")
    assert "\x1b" not in str(error.value)
