"""A model and its options, kept so that variants of it can be compiled later."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from kiln import _core
from kiln._declared import Source
from kiln._specializing import Needs, Variant


@dataclass
class Recipe:
    source: Source
    # The arguments of `CompileOptions`.
    options: dict[str, Any]
    # The files that the source names, and what tells whether each is still the one that was compiled first.
    stamps: dict[Path, str] = field(default_factory=dict)

    def __call__(self, variant: Variant) -> _core.Model | Needs:
        merged: dict[str, Any] = self.options | {
            "values": {**self.options["values"], **variant.values},
            "shapes": {**(self.options["shapes"] or {}), **variant.shapes},
            "separate": [*self.options["separate"], *variant.separate],
            "override": [*self.options["override"], *variant.override],
        }
        self._check_unchanged(variant)
        outcome = _core.compile(self.source, _core.CompileOptions(**merged))
        self._check_unchanged(variant)
        if isinstance(outcome, _core.Model):
            return outcome
        values, shapes, ranks, message = outcome
        return Needs(tuple(values), tuple(shapes), tuple(ranks), message)

    def _check_unchanged(self, variant: Variant) -> None:
        for path, stamp in self.stamps.items():
            if _core.stamp_of(path) == stamp:
                continue
            options = {"separate": sorted(variant.separate), "override": sorted(variant.override)}
            wanted = " and ".join(f"{option}={names}" for option, names in options.items() if names)
            raise _core.Error(
                f"these inputs need the model to be compiled again, but {path} has changed or gone\n"
                f"  hint: compile it with {wanted}"
            )
