import pytest
import torch

import kiln

pytest.register_assert_rewrite("compiled")


@pytest.fixture(autouse=True)
def fresh_start():
    torch.compiler.reset()
    torch.manual_seed(0)


@pytest.fixture
def models(monkeypatch):
    """The models that Kiln compiles meanwhile."""
    made, compile_model = [], kiln.compile
    monkeypatch.setattr(
        kiln, "compile", lambda *args, **options: made.append(compile_model(*args, **options)) or made[-1]
    )
    return made
