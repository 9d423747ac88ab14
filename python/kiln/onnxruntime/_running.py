"""A run in ONNX Runtime's terms: its forms of feeds, outputs by position, and its errors."""

import functools
import os
import sys
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy

from kiln import _core
from kiln._declared import Declared
from kiln._specializing import SpecializingModel
from kiln.onnxruntime import _errors
from kiln.onnxruntime._options import RunOptions
from kiln.onnxruntime._values import OrtValue

if TYPE_CHECKING:
    from concurrent.futures import Executor


class Runner:
    def __init__(self, model: _core.Model | SpecializingModel, ports: Declared) -> None:
        self.model = model
        self._inputs = {port.name: port for port in (*ports.inputs, *ports.defaults)}
        self._required = [port.name for port in ports.inputs if not port.is_optional]
        self._outputs = [port.name for port in ports.outputs]

    def to_feeds(self, given: Mapping[str, Any]) -> dict[str, Any]:
        """What the model takes for these, which may hold OrtValues and nested lists."""
        if missing := [name for name in self._required if name not in given]:
            raise _errors.KilnValueError(f"the inputs {missing} are missing; the feed has {list(given)}")
        return {name: self._to_feed(name, feed) for name, feed in given.items()}

    def _to_feed(self, name: str, feed: Any) -> Any:
        if isinstance(feed, OrtValue):
            return feed._contents
        port = self._inputs.get(name)
        if not isinstance(feed, list) or port is None or port.is_sequence:
            return feed
        try:
            return numpy.array(feed, port.dtype)
        except (OverflowError, TypeError, ValueError) as error:
            raise _errors.KilnRuntimeError(
                f"input '{name}' is not a tensor of {port.dtype}: {error}"
            ) from None

    def run(
        self, names: Sequence[str] | None, feeds: dict[str, Any], options: RunOptions | None
    ) -> list[Any]:
        if isinstance(names, str):
            raise _errors.KilnTypeError(f"the names of the outputs must be a list, such as [{names!r}]")
        for name in names or ():
            if name not in self._outputs:
                raise _errors.InvalidArgument(f"the model has no output '{name}'; it has {self._outputs}")
        try:
            outputs = self.model.run(feeds) if options is None else self._run_until_terminated(feeds, options)
        except _core.Error as error:
            raise _errors.translated(error) from None
        return [outputs[name] for name in names or self._outputs]

    def _run_until_terminated(self, feeds: dict[str, Any], options: RunOptions) -> Mapping[str, Any]:
        if not isinstance(options, RunOptions):
            raise _errors.KilnTypeError(f"run_options must be a RunOptions, not {type(options).__name__}")
        try:
            if not options.terminate:
                return options._running.stop.call(lambda: self.model.run(feeds))
        except _core.Error:
            if not options.terminate:
                raise
        raise _errors.Fail("the run was stopped, since the terminate flag of its RunOptions is set")


def in_background(task: Callable[[], None]) -> None:
    """Python waits for the task before it exits. What the task raises is printed, as in any thread."""

    def report_failure() -> None:
        try:
            task()
        except Exception:
            sys.excepthook(*sys.exc_info())

    _workers_of(os.getpid()).submit(report_failure)


@functools.cache
def _workers_of(process: int) -> "Executor":
    """One pool for each process, since the child of a fork has none of its parent's threads."""
    # Importing it starts the logging module too, which `import kiln` is spared.
    from concurrent.futures import ThreadPoolExecutor

    return ThreadPoolExecutor(thread_name_prefix="kiln-run")
