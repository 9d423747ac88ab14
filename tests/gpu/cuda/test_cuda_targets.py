"""Target strings for CUDA."""

import pytest

import kiln


@pytest.mark.emulated
def test_limits_are_read_from_the_chosen_device(cuda, monkeypatch):
    monkeypatch.setenv("KILN_EMU_ARCH", "sm_75,sm_90")
    assert kiln.describe_target(cuda).name.startswith("cuda:arch=sm_75,")
    monkeypatch.setenv("KILN_DEVICE", "sm_90")
    target = kiln.describe_target("cuda:max_threads=256")
    assert target.name == "cuda:arch=sm_90,units=132,max_threads=256,shared_memory=101376"
    assert (target.has_tensor_cores, target.warp_size, target.vector_bytes) == (True, 32, 16)


@pytest.mark.parametrize(("arch", "units"), [("sm_75", 40), ("sm_80", 108), ("sm_90", 132), ("sm_103", 148)])
def test_a_named_architecture_needs_no_device(monkeypatch, arch, units):
    monkeypatch.setenv("KILN_EMU_ARCH", "none")
    target = kiln.describe_target(f"cuda:arch={arch}")
    assert (target.compute_units, target.max_threads, target.shared_bytes) == (
        units,
        1024,
        (64 if arch == "sm_75" else 99) << 10,
    )


@pytest.mark.parametrize(
    ("attributes", "message"),
    [
        ("arch=sm_70", "compiles for sm_75 and later"),
        ("arch=sm_90+sm_70", "compiles for sm_75 and later"),
        ("arch=sm_80+", "'' is not a CUDA architecture"),
        ("arch=90", "'90' is not a CUDA architecture"),
        ("arch=sm_90a", "'sm_90a' is not a CUDA architecture"),
        ("arch=sm_90,max_threads=100", "a multiple of 32"),
        ("arch=sm_90,max_threads=2048", "from 32 to 1024"),
        ("arch=sm_90,shared_memory=262144", "from 1024 to 232448"),
        ("arch=sm_90,units=0", "units is a whole number"),
        ("cores=4", "not an attribute of the target cuda"),
    ],
)
def test_bad_attributes_are_refused(attributes, message):
    with pytest.raises(kiln.Error, match=message):
        kiln.describe_target(f"cuda:{attributes}")
