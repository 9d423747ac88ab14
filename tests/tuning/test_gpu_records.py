"""Which records apply to an OpenCL target."""

import os
import sys

import pytest
from opencl_tools import call
from tuning_tools import column, sums, tune_by_count

import kiln

DESKTOP = "opencl:vector_bytes=16,max_threads=256,local_memory=32768,fast_local=1,units=16,fp16=0"


def by_threads(s, block, target):
    groups, threads = s.split(s.get_loops(block)[-1], [None, s.choose("threads", [64, 8])])
    s.bind(groups, "blockIdx.x")
    s.bind(threads, "threadIdx.x")
    return True


@pytest.mark.filterwarnings("error::UserWarning")
def test_records_outlast_the_attributes_that_a_string_has_only_at_times(tmp_path):
    model, db = sums(128).model, tmp_path / "tuning.db"
    # A process that has used a GPU, as this one may have, would tune by the clock.
    call([sys.executable, __file__, db], {"PYTHONPATH": os.pathsep.join(sys.path)})
    assert set(column(db, "SELECT target FROM trials")) == {DESKTOP}
    for target in (DESKTOP, f"{DESKTOP},wave_size=8,int8_dot=1"):
        assert kiln.compile(model, target=target, rules=[by_threads], tuning=db).launches[0].group[0] == 8


if __name__ == "__main__":
    tune_by_count(
        lambda compiled: [launch.group[0] for launch in compiled.launches],
        sums(128).model,
        sys.argv[1],
        target=f"{DESKTOP},wave_size=16",
        rules=[by_threads],
    )
