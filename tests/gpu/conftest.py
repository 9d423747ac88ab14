"""The rules, passes and code that all GPUs share are tested here, and one API in cuda/ or opencl/.

None of these tests needs a GPU: tools/ has the stand-ins, and any test folder can import its modules.
"""

import pytest

pytest.register_assert_rewrite("gpu_checks")


@pytest.fixture(autouse=True)
def _emulated(cuda):
    """Any test here may be given CUDA as its target."""
