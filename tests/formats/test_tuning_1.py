"""A tuning database of the first release opens and applies in this one."""

import shutil
from pathlib import Path

import onnx.parser
import pytest

import kiln

SAMPLES = Path(__file__).with_name("1")
TARGET = "cpu:arch=x86-64,l1=32768,l2=1048576"

pytestmark = pytest.mark.filterwarnings("error::UserWarning")


def unrolled(s, block, target):
    if s.describe(block).spatial_extents != (1024,):
        return False
    s.unroll(s.split(s.get_loops(block)[-1], [None, s.choose("unroll", [256, 7])])[1])
    return True


def emitted(stage, tuning):
    model = onnx.parser.parse_model((SAMPLES / "tuned_model.txt").read_text())
    return kiln.emit(model, stage, target=TARGET, rules=[unrolled], tuning=tuning)


@pytest.mark.parametrize(
    "bring", [shutil.copy, lambda sample, db: kiln.merge_tuning(db, sample)], ids=["copy", "merge"]
)
def test_the_records_apply(tmp_path, bring):
    db = tmp_path / "tuning.db"
    bring(SAMPLES / "tuning.db", db)
    # One record is about a kernel, and the other about the panels of the product's weights.
    for stage, sign in [("trace", "[None, 7]"), ("graph", "weights: float32[4, 2, 4]")]:
        assert sign in emitted(stage, db)
        assert sign not in emitted(stage, None)
