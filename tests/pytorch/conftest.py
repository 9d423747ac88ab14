import pytest
import torch

pytest.register_assert_rewrite("compiled")


@pytest.fixture(autouse=True)
def fresh_start():
    torch.compiler.reset()
    torch.manual_seed(0)
