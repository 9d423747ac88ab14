"""A model whose shapes depend on the values of inputs."""

import os
import threading
import weakref
from collections import OrderedDict
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple, TypeAlias

import numpy
from numpy.typing import NDArray

from kiln import _core

Values: TypeAlias = Mapping[str, NDArray[Any]]
# No write to a file can change it.
LastingSource: TypeAlias = bytes | _core.Snapshot
Source: TypeAlias = str | os.PathLike[str] | LastingSource
# A model, or else the inputs that need values.
Outcome: TypeAlias = _core.Model | list[str]

MOST_VARIANTS = 32


class DeclaredPort(NamedTuple):
    """An input or an output as the ONNX file declares it. What that leaves open is None."""

    name: str
    dtype: numpy.dtype[Any] | None
    shape: tuple[int | str | None, ...] | None


def declared_ports(source: Source) -> tuple[list[DeclaredPort], list[DeclaredPort]]:
    """The inputs, and the outputs."""
    inputs, outputs = (
        [
            DeclaredPort(name, numpy.dtype(dtype) if dtype else None, None if shape is None else tuple(shape))
            for name, dtype, shape in side
        ]
        for side in _core.declared_ports(source)
    )
    return inputs, outputs


class SpecializingModel:
    """What `compile` returns when the value of an input decides a shape or an axis.

    It compiles the model for those values when a run first brings them, and keeps the variants that ran last.
    Any number of threads may run it at once.
    """

    def __init__(
        self,
        source: LastingSource,
        compile_for: Callable[[Source, Values], Outcome],
        given: Values,
        needed: list[str],
    ) -> None:
        inputs, self.outputs = declared_ports(source)
        self.inputs = [port for port in inputs if port.name not in given]
        self._source = source
        self._compile_for = compile_for
        self._given = given
        # More may come to light, since one value may choose the branch that needs another.
        self._deciding = tuple(needed)
        self._variants: OrderedDict[object, _core.Model] = OrderedDict()
        self._make_locks()

    def run(self, feeds: Mapping[str, Any]) -> dict[str, NDArray[Any]]:
        """Like `Model.run`."""
        model, values = self._find_or_compile(feeds)
        return model.run({name: feed for name, feed in feeds.items() if name not in values})

    def specialize(self, feeds: Mapping[str, Any]) -> _core.Model:
        """The variant for these feeds, which can be saved. It does not take the inputs that decide it."""
        return self._find_or_compile(feeds)[0]

    def save(self, path: str | os.PathLike[str]) -> None:
        """Raises `Error`, since a .kiln file holds one variant, and no compiler."""
        values = ", ".join(f"{name!r}: ..." for name in self._deciding)
        raise _core.Error(
            f"cannot save {os.fspath(path)}: a shape or an axis depends on the value of an input\n"
            f"  hint: compile it with values={{{values}}}, or save what specialize(feeds) returns"
        )

    def __repr__(self) -> str:
        return f"<kiln.SpecializingModel on {', '.join(self._deciding)}>"

    def __getstate__(self) -> dict[str, Any]:
        """Without the variants, which are compiled again for the machine that needs them."""
        locks = ("_variants_lock", "_compiling")
        return {name: part for name, part in vars(self).items() if name not in locks} | {
            "_variants": OrderedDict()
        }

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._make_locks()

    def _make_locks(self) -> None:
        self._variants_lock = threading.Lock()
        self._compiling = threading.Lock()
        _living.add(self)

    def _find_or_compile(self, feeds: Mapping[str, Any]) -> tuple[_core.Model, Values]:
        if not hasattr(feeds, "keys"):
            raise _core.Error(
                f"the inputs must be a mapping from names to arrays, not {type(feeds).__name__}"
            )
        while True:
            values = {name: self._value_of(name, feeds) for name in self._deciding}
            key = tuple((name, value.shape, value.tobytes()) for name, value in values.items())
            if model := self._recall(key):
                return model, values
            # Runs of other variants go on meanwhile, and runs of this one wait instead of compiling it again.
            with self._compiling:
                outcome = self._recall(key) or self._compile_for(self._source, {**self._given, **values})
                if isinstance(outcome, _core.Model):
                    self._remember(key, outcome)
                    return outcome, values
                self._deciding = tuple(dict.fromkeys((*self._deciding, *outcome)))

    def _value_of(self, name: str, feeds: Mapping[str, Any]) -> NDArray[Any]:
        if name not in feeds:
            raise _core.Error(f"input '{name}' is missing")
        value = _core.copy_input(feeds[name], name)
        port = next(port for port in self.inputs if port.name == name)
        if value.dtype != port.dtype:
            raise _core.Error(f"input '{name}' must be {port.dtype}, but is {value.dtype}")
        return value

    def _recall(self, key: object) -> _core.Model | None:
        with self._variants_lock:
            if key in self._variants:
                self._variants.move_to_end(key)
            return self._variants.get(key)

    def _remember(self, key: object, model: _core.Model) -> None:
        with self._variants_lock:
            self._variants[key] = model
            if len(self._variants) > MOST_VARIANTS:
                self._variants.popitem(last=False)


def _renew_locks() -> None:
    """The threads that held any are not in the child of a fork."""
    for model in list(_living):
        model._make_locks()


_living: weakref.WeakSet[SpecializingModel] = weakref.WeakSet()
os.register_at_fork(after_in_child=_renew_locks)
