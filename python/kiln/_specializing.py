"""A model that is compiled when a run shows what its file leaves open."""

import os
import threading
import weakref
from collections import OrderedDict
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple, TypeAlias

from numpy.typing import NDArray

from kiln import _core
from kiln._collections import pack_feeds, unpack_results
from kiln._declared import Declared

Values: TypeAlias = Mapping[str, NDArray[Any]]

MOST_VARIANTS = 32


class Needs(NamedTuple):
    """The inputs of which the compiler must know more than the file says."""

    values: tuple[str, ...] = ()
    shapes: tuple[str, ...] = ()
    ranks: tuple[str, ...] = ()
    # The compiler's words, with the options that would do.
    message: str = ""

    def with_more(self, other: "Needs") -> "Needs":
        return Needs(
            tuple(dict.fromkeys(self.values + other.values)),
            tuple(dict.fromkeys(self.shapes + other.shapes)),
            tuple(dict.fromkeys(self.ranks + other.ranks)),
            self.message,
        )


class Variant(NamedTuple):
    """What a run adds to the options of `compile`."""

    values: Values
    shapes: Mapping[str, tuple[int, ...]]
    separate: frozenset[str] = frozenset()
    override: frozenset[str] = frozenset()

    def key(self) -> object:
        values = tuple((name, value.shape, value.tobytes()) for name, value in self.values.items())
        return values, tuple(self.shapes.items()), self.separate, self.override


Compiler: TypeAlias = Callable[[Variant], _core.Model | Needs]


class SpecializingModel:
    """What `compile` returns when it must know the value, the shape or the rank of an input.

    It compiles the model for those when a run first brings them, and keeps the variants that ran last.
    Any number of threads may run it at once.
    """

    def __init__(self, declared: Declared, compiler: Compiler, needs: Needs) -> None:
        self.inputs, self.outputs, defaults = declared
        self._defaults = {port.name: port for port in defaults}
        self._compiler = compiler
        # More may come to light, since one value may choose the branch that needs another.
        self._needs = needs
        self._variants: OrderedDict[object, _core.Model] = OrderedDict()
        self._make_locks()

    def run(self, feeds: Mapping[str, Any], *, cuda_stream: int | None = None) -> dict[str, Any]:
        """Like `Model.run`."""
        tensors = self._packed(feeds)
        try:
            return self._run(tensors, self._disagreeing(tensors), cuda_stream)
        except _core.DisagreementError:
            return self._run(tensors, self._disagreeing(tensors) | self._with_formulas(), cuda_stream)

    def specialize(self, feeds: Mapping[str, Any]) -> _core.Model:
        """The variant for these feeds, which can be saved. It no longer takes the values that it has."""
        tensors = self._packed(feeds)
        return self._find_or_compile(tensors, self._disagreeing(tensors))[0]

    def save(self, path: str | os.PathLike[str]) -> None:
        """Raises `Error`, since a .kiln file holds one variant, and no compiler."""
        cause = self._needs.message.partition("\n")[0]
        wanted = {"values": self._needs.values, "shapes": self._needs.shapes + self._needs.ranks}
        options = " and ".join(
            f"{option}={{{', '.join(f'{name!r}: ...' for name in names)}}}"
            for option, names in wanted.items()
            if names
        )
        raise _core.Error(
            f"cannot save {os.fspath(path)}: {cause}\n"
            f"  hint: compile it with {options}, or save what specialize(feeds) returns"
        )

    def __repr__(self) -> str:
        names = dict.fromkeys(self._needs.values + self._needs.shapes + self._needs.ranks)
        return f"<kiln.SpecializingModel on {', '.join(names)}>"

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

    def _packed(self, feeds: Mapping[str, Any]) -> dict[str, Any]:
        if not hasattr(feeds, "keys"):
            raise _core.Error(
                f"the inputs must be a mapping from names to arrays, not {type(feeds).__name__}"
            )
        return pack_feeds(self.inputs, feeds)

    def _run(
        self, feeds: Mapping[str, Any], separate: frozenset[str], cuda_stream: int | None
    ) -> dict[str, Any]:
        model, variant = self._find_or_compile(feeds, separate)
        fed = {name: feed for name, feed in feeds.items() if name not in variant.values}
        return unpack_results(self.outputs, model.run(fed, cuda_stream=cuda_stream))

    def _disagreeing(self, feeds: Mapping[str, Any]) -> frozenset[str]:
        """The inputs that give the name of a dimension another size than it had before."""
        sizes: dict[str, int] = {}
        return frozenset(
            port.name
            for port in (*self.inputs, *self._defaults.values())
            if port.name in feeds and port.shape and not (port.is_sequence or port.is_optional)
            for extent, size in zip(port.shape, _shape_of(port.name, feeds), strict=False)
            if isinstance(extent, str) and sizes.setdefault(extent, size) != size
        )

    def _with_formulas(self) -> frozenset[str]:
        return frozenset(port.name for port in self.inputs if port.has_formula())

    def _variant_for(self, feeds: Mapping[str, Any], separate: frozenset[str]) -> Variant:
        def fed(names: tuple[str, ...]) -> list[str]:
            return [name for name in names if name in feeds or name not in self._defaults]

        # Files are careless with the ranks of a sequence's elements.
        ranked = [*fed(self._needs.ranks), *(port.name for port in self.inputs if port.is_sequence)]
        ranks = {name: (-1,) * len(_shape_of(name, feeds)) for name in ranked}
        return Variant(
            values={name: self._value_of(name, feeds) for name in fed(self._needs.values)},
            shapes=ranks | {name: _shape_of(name, feeds) for name in fed(self._needs.shapes)},
            # Once a shape is fixed, a formula over it would be a number that no run could dispute.
            separate=(separate | self._with_formulas()) if self._needs.shapes else separate,
            override=frozenset(self._defaults.keys() & feeds.keys()),
        )

    def _find_or_compile(
        self, feeds: Mapping[str, Any], separate: frozenset[str]
    ) -> tuple[_core.Model, Variant]:
        while True:
            variant = self._variant_for(feeds, separate)
            key = variant.key()
            if model := self._recall(key):
                return model, variant
            # Runs of other variants go on meanwhile, and runs of this one wait instead of compiling it again.
            with self._compiling:
                outcome = self._recall(key) or self._compiler(variant)
                if isinstance(outcome, _core.Model):
                    self._remember(key, outcome)
                    return outcome, variant
                self._needs = self._needs.with_more(outcome)
                if self._variant_for(feeds, separate).key() == key:
                    raise _core.UnsupportedError(outcome.message)

    def _value_of(self, name: str, feeds: Mapping[str, Any]) -> NDArray[Any]:
        value = _core.copy_input(_feed(name, feeds), name)
        # The tensors beside a sequence or an optional are not declared.
        for port in (*self.inputs, *self._defaults.values()):
            if port.name == name and value.dtype != port.dtype:
                raise _core.ArgumentError(f"input '{name}' must be {port.dtype}, but is {value.dtype}")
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


def _feed(name: str, feeds: Mapping[str, Any]) -> Any:
    if name not in feeds:
        raise _core.ArgumentError(f"input '{name}' is missing")
    return feeds[name]


def _shape_of(name: str, feeds: Mapping[str, Any]) -> tuple[int, ...]:
    feed = _feed(name, feeds)
    return tuple((feed if hasattr(feed, "shape") else _core.copy_input(feed, name)).shape)


def _renew_locks() -> None:
    """The threads that held any are not in the child of a fork."""
    for model in list(_living):
        model._make_locks()


_living: weakref.WeakSet[SpecializingModel] = weakref.WeakSet()
os.register_at_fork(after_in_child=_renew_locks)
