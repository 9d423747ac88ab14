import pytest

pytest.register_assert_rewrite("gpu_checks")


@pytest.fixture(autouse=True)
def _emulated(cuda):
    """Any test here may be given CUDA as its target."""
