"""Searching the choices that rules offer."""

import os
import pickle
import subprocess
import sys
import tempfile
import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple, Protocol

from numpy.typing import ArrayLike

from kiln import _core
from kiln._models import (
    Dims,
    OnnxModel,
    Path,
    Rule,
    Shapes,
    StatePairs,
    as_arrays,
    as_names,
    as_source,
    as_state,
    opened,
)


class TunedChoice(NamedTuple):
    """A choice on which the records depart from the rule.

    Attributes:
        subject: The kernel, or the node, that it is about.
        share: The subject's share of the tuned model's time.
        speedup: What all of the subject's choices gain. None if the untuned model has no such kernel.
    """

    subject: str
    name: str
    untuned: int
    tuned: int
    share: float
    speedup: float | None


class TuneReport(NamedTuple):
    """What `tune` has done.

    Attributes:
        target: As the records name it.
        tried: How many candidates this call has tried.
        failures: Those that did not compile, crashed, hung or were wrong, each with the reason.
        is_complete: Whether the search ran out of candidates before it ran out of time.
        unconfirmed: How many winners gain too little, all together, to show in the whole model's time. They
            are not used, but a later search starts from them.
        speedup: The whole model's time without records, over its time with them.
        choices: Those of the slowest subject first.
    """

    target: str
    tried: int
    failures: list[str]
    is_complete: bool
    unconfirmed: int
    speedup: float
    choices: list[TunedChoice]


def tune(
    model: OnnxModel | _core.GraphBuilder | _core.Schedule,
    db: Path,
    *,
    budget: float = 60,
    time_limit: float | None = None,
    inputs: Mapping[str, ArrayLike] | None = None,
    ray: str | None = None,
    target: str = "cpu",
    shapes: Shapes | None = None,
    dims: Dims | None = None,
    values: Mapping[str, ArrayLike] | None = None,
    separate: Iterable[str] = (),
    override: Iterable[str] = (),
    state: StatePairs | None = None,
    last_position: Iterable[str] = (),
    precision: str = "fp32",
    threads: int = 0,
    rules: Sequence[Rule] = (),
) -> TuneReport:
    """Searches the choices that rules offer, and keeps those that win. A terminal shows the progress.

    To use the results, pass `tuning=db` to `compile` or `build`, with the same options as here. A second call
    carries on where the first has stopped.

    Args:
        model: What `compile` takes, or a schedule to which no step has been applied.
        db: An SQLite file, which is made if it is missing.
        budget: Seconds for all of the work, the final confirmation included.
        time_limit: Seconds in which a model with candidates in it must compile and run once. By default they
            follow from what the untuned model takes.
        inputs: What the model is timed and checked on. Inputs that are missing are random.
        ray: The address of a Ray cluster, whose machines then do the work.
        target, shapes, dims, values, separate, override, state, last_position, precision, threads, rules: As
            for `compile`.
    """
    model, shapes, dims = opened(model, shapes, dims)
    options = {
        "target": target,
        "shapes": shapes,
        "dims": dims,
        "values": as_arrays(values),
        "separate": as_names(separate),
        "override": as_names(override),
        "state": as_state(state),
        "last_position": as_names(last_position),
        "precision": precision,
        "threads": threads,
    }
    source = model if isinstance(model, _core.GraphBuilder | _core.Schedule) else as_source(model)
    arguments = (source, db, options, budget, time_limit or 0, as_arrays(inputs), ray, list(rules))
    return _search(*arguments) if ray is not None or _core.can_fork_for(target) else _search_afresh(arguments)


def merge_tuning(db: Path, *others: Path) -> None:
    """Adds what `others` hold to `db`, which is made if it is missing. Of two records, the later stays."""
    _core.merge_tuning(db, others)


def _search(
    source: OnnxModel | _core.GraphBuilder | _core.Schedule,
    db: Path,
    options: dict[str, Any],
    budget: float,
    time_limit: float,
    inputs: Mapping[str, Any],
    ray: str | None,
    rules: list[Rule],
) -> TuneReport:
    compile_options = _core.CompileOptions(**options, rules=rules)
    with _progress_line() as show:
        fields = _core.tune(source, db, compile_options, budget, time_limit, inputs, ray, rules, show)
    fields["choices"] = [TunedChoice(*choice) for choice in fields["choices"]]
    return TuneReport(**fields)


class _Show(Protocol):
    def __call__(self, work: str, done: int, total: int, /) -> None: ...


@contextmanager
def _progress_line() -> Iterator[_Show]:
    is_terminal = sys.stderr is not None and sys.stderr.isatty() and os.environ.get("TERM") != "dumb"

    def write(line: str) -> None:
        if is_terminal:
            print(f"\r\x1b[K{line}", end="", file=sys.stderr, flush=True)

    try:
        yield lambda work, done, total: write(f"{done}/{total} s  {work}" if total else work)
    finally:
        write("")


def _search_afresh(arguments: tuple[Any, ...]) -> TuneReport:
    """In a new interpreter, since this one has loaded a GPU's driver, which does not survive a fork."""
    try:
        request = pickle.dumps(arguments)
    except (pickle.PicklingError, AttributeError, TypeError) as error:
        raise _cannot_move(error) from error
    with tempfile.NamedTemporaryFile() as reply:
        command = [sys.executable, "-c", f"import {__name__} as own; own._serve({reply.name!r})"]
        environment = os.environ | {"PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))}
        if status := subprocess.run(command, input=request, env=environment).returncode:
            raise _core.Error(f"the process that was tuning ended with the status {status}")
        outcome, messages = pickle.load(reply)
    for message in messages:
        warnings.warn(message, stacklevel=3)
    if not isinstance(outcome, TuneReport):
        raise outcome
    return outcome


def _serve(reply_path: str) -> None:
    outcome: TuneReport | Exception
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            outcome = _search(*_read_request())
        except Exception as error:
            outcome = error
    with open(reply_path, "wb") as reply:
        pickle.dump((outcome, [warning.message for warning in caught]), reply)


def _read_request() -> Any:
    try:
        return pickle.loads(sys.stdin.buffer.read())
    except (AttributeError, ImportError) as error:
        raise _cannot_move(error) from error


def _cannot_move(error: Exception) -> _core.Error:
    return _core.Error(
        f"this process has used the GPU, so another must tune, but the work cannot be sent there: {error}\n"
        "  hint: tune before anything else uses the GPU, or tune an ONNX model with rules from a module"
    )
