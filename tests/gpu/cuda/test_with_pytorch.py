"""PyTorch's own tensors and streams, which no emulator can stand in for."""

import pytest
from decoders import with_names
from graphs import data, op

import kiln

pytestmark = pytest.mark.real_gpu

# A tenth of a second or so: far longer than the host takes to queue a run.
LONG_SPIN = 2 * 10**8


@pytest.fixture
def torch():
    torch = pytest.importorskip("torch")
    if not torch.cuda.is_available():
        pytest.skip("PyTorch has no GPU")
    return torch


@pytest.fixture
def negate(torch):
    """It is warm."""
    model = kiln.compile(with_names({"y": op.Neg(data(1024, name="x"))}), target="cuda")

    def run(x, stream=None):
        return torch.from_dlpack(model.run({"x": x}, cuda_stream=stream)["y"])

    for _ in range(3):
        run(torch.zeros(1024, device="cuda"), 0)
        torch.cuda.synchronize()
    return run


def test_a_run_takes_its_turn_on_the_current_stream(torch, negate):
    stream = torch.cuda.Stream()
    with torch.cuda.stream(stream):
        x = torch.zeros(1024, device="cuda")
        x.fill_(1)  # The first use of a kernel may wait for the device.
        torch.cuda._sleep(LONG_SPIN)
        y = negate(x.fill_(2), stream.cuda_stream)
        assert not stream.query()
        x.fill_(3)
        assert y.eq(-2).all()


def test_a_run_leaves_other_streams_running(torch, negate):
    x, other = torch.ones(1024, device="cuda"), torch.cuda.Stream()
    with torch.cuda.stream(other):
        torch.cuda._sleep(LONG_SPIN)
    negate(x)
    y = negate(x)
    assert not other.query()
    assert y.eq(-1).all()


def test_a_read_that_is_still_queued_is_not_overwritten(torch, negate):
    ones, twos, copy = (torch.full((1024,), value, device="cuda") for value in (1.0, 2.0, 0.0))
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        y = negate(ones)
        torch.cuda._sleep(LONG_SPIN)
        copy.copy_(y)
        del y
    assert negate(twos).eq(-2).all()
    torch.cuda.synchronize()
    assert copy.eq(-1).all()
