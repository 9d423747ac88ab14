"""A sample of PyTorch's own operator tests. op_db.py runs them all."""

import op_db
import pytest

CASES = op_db.cases()
GRADIENT_CASES = op_db.cases(gradients=True)


def in_every(step, cases):
    """The others are slow tests."""
    return [
        pytest.param(*case, marks=[pytest.mark.slow] if number % step else [], id=f"{case[0]}-{case[1]}")
        for number, case in enumerate(cases)
    ]


def assert_right_or_refused(outcome):
    assert outcome.kind not in ("wrong", "crashed"), outcome.detail
    assert (
        outcome.kind != "refused"
        or not op_db.is_of_core_aten(outcome.detail)
        or "complex32" in outcome.detail
    )


@pytest.mark.parametrize(("name", "dtype"), in_every(7, CASES))
def test_an_operator(name, dtype):
    assert_right_or_refused(op_db.check(name, dtype, 4))


@pytest.mark.parametrize(("name", "dtype"), in_every(13, GRADIENT_CASES))
def test_its_gradients(name, dtype):
    assert_right_or_refused(op_db.check(name, dtype, 2, gradients=True))


def test_a_wrong_row_would_show(monkeypatch):
    from kiln.pytorch._table import ROWS, overload_named

    assert op_db.check("sin", op_db.DTYPES[0]).kind == "passed"
    monkeypatch.setitem(ROWS, overload_named("sin"), ROWS[overload_named("cos")])
    assert op_db.check("sin", op_db.DTYPES[0]).kind == "wrong"
