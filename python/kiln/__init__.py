"""Kiln compiles ONNX models to native code, and runs them.

>>> model = kiln.compile("bert.onnx", dims={"batch": 1, "seq": (1, 512)})
>>> outputs = model.run({"input_ids": ids, "attention_mask": mask})
>>> model.save("bert.kiln")
"""

from kiln._core import Error, InternalError, Model, Port, ScheduleError, UnsupportedError, __version__
from kiln._models import compile, emit, load

__all__ = [
    "Error",
    "InternalError",
    "Model",
    "Port",
    "ScheduleError",
    "UnsupportedError",
    "__version__",
    "compile",
    "emit",
    "load",
]
