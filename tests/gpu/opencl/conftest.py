from pathlib import Path

import pytest
from opencl_tools import BUILD, call


@pytest.fixture(autouse=True)
def _emulated():
    """Overrides the fixture of the folder above: no test here needs the CUDA emulator."""


@pytest.fixture(scope="session")
def sample(tmp_path_factory):
    """The path of a program of samples.cpp, by name."""
    folder = tmp_path_factory.mktemp("samples")
    call([BUILD / "kiln_opencl_samples", Path(__file__).parent, folder])
    return lambda name: folder / f"{name}.kiln"
