"""Kiln's front end for PyTorch. `import kiln` does not import this package, nor PyTorch.

    torch.compile(module, backend="kiln")      _backend.py: PyTorch calls a model for each segment
    kiln.compile(torch.export.export(...))     _export.py: the whole program becomes one model

Both take functional ATen graphs through `_translator.py`, which has a row in `_operators/` for each operator.
PyTorch's decompositions keep that table to about Core ATen. PyTorch also derives the backward graph, so Kiln
has no autodiff: the gradients of convolutions and of attention are rows like any other.
"""

from kiln.pytorch._backend import FallbackWarning, backend

__all__ = ["FallbackWarning", "backend"]
