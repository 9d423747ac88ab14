"""ONNX Runtime's exception classes. Each is a kiln.Error too."""

import re
from typing import NoReturn

from kiln import _core


class Fail(_core.Error):
    """A failure that no other class describes."""


class InvalidArgument(_core.Error):
    """A feed, the name of an output, or an option is at fault."""


class NoSuchFile(_core.Error):
    """The model's file does not exist."""


class InvalidProtobuf(_core.Error):
    """The file is not an ONNX model, or is damaged."""


class InvalidGraph(_core.Error):
    """The model breaks a rule of ONNX."""


class NotImplemented(_core.UnsupportedError):
    """Kiln refuses a valid model or setting."""


class ModelLoadCanceled(_core.Error):
    """`SessionOptions.set_load_cancellation_flag` stopped the compile."""


# Applications name these in `except` clauses. Nothing that Kiln does has their causes.


class DeviceReset(_core.Error): ...


class EngineError(_core.Error): ...


class EPFail(_core.Error): ...


class ModelLoaded(_core.Error): ...


class ModelRequiresCompilation(_core.Error): ...


class NoModel(_core.Error): ...


class NotFound(_core.Error): ...


class RuntimeException(_core.Error): ...


# Where ONNX Runtime raises one of Python's own classes.


class KilnRuntimeError(_core.Error, RuntimeError): ...


class KilnTypeError(_core.Error, TypeError): ...


class KilnValueError(_core.Error, ValueError): ...


# ONNX Runtime blames the feeds for these failures of a run, and for no others that the data causes.
_BAD_INDEX = re.compile(r"\((Gather|GatherND|ScatterElements|ScatterND)\): the index ")


def translated(error: _core.Error) -> _core.Error:
    """The error in ONNX Runtime's class for it. One that has no counterpart stays as it is."""
    counterpart: type[_core.Error]
    if isinstance(error, _core.ArgumentError) or _BAD_INDEX.search(str(error)):
        counterpart = InvalidArgument
    elif isinstance(error, _core.MalformedModelError):
        counterpart = InvalidGraph
    elif isinstance(error, _core.UnsupportedError):
        counterpart = NotImplemented
    elif type(error) is _core.Error:
        counterpart = Fail
    else:
        return error
    return counterpart(*error.args).with_traceback(error.__traceback__)


def refuse(what: str, hint: str) -> NoReturn:
    raise NotImplemented(f"Kiln does not support {what}\n  hint: {hint}")  # noqa: F901
