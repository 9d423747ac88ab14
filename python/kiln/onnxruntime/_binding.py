"""IOBinding: inputs and outputs that are named once, for many runs."""

import copy
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

import numpy
from numpy.typing import DTypeLike

from kiln.onnxruntime._errors import KilnRuntimeError, KilnValueError
from kiln.onnxruntime._memory import require_host
from kiln.onnxruntime._values import Array, Contents, OrtValue, describe, view_of

if TYPE_CHECKING:
    from kiln.onnxruntime._session import InferenceSession


class IOBinding:
    """The memory that `run_with_iobinding` reads and writes.

    Inputs are read in place. Results are copied to the outputs' memory once the run has ended, so an output
    may share its memory with an input, and a run that fails writes nothing.
    """

    def __init__(self, session: "InferenceSession") -> None:
        self._session = session
        self._inputs: dict[str, OrtValue] = {}
        self._outputs: dict[str, OrtValue] = {}
        # The outputs whose memory is the caller's. That of the others comes from their first run.
        self._preallocated: set[str] = set()

    def bind_cpu_input(self, name: str, arr_on_cpu: Array) -> None:
        """A dense array is not copied, so runs see later writes to it."""
        self.bind_ortvalue_input(name, OrtValue.ortvalue_from_numpy(arr_on_cpu))

    def bind_input(
        self,
        name: str,
        device_type: str,
        device_id: int,
        element_type: int | DTypeLike,
        shape: Sequence[int],
        buffer_ptr: int,
    ) -> None:
        """The memory at `buffer_ptr` must last for as long as it is bound."""
        require_host(device_type)
        self.bind_ortvalue_input(name, OrtValue(view_of(buffer_ptr, element_type, shape)))

    def bind_ortvalue_input(self, name: str, ortvalue: OrtValue) -> None:
        """Runs see later updates of the value."""
        ports = [*self._session.get_inputs(), *self._session.get_overridable_initializers()]
        if name not in (known := [port.name for port in ports]):
            raise KilnRuntimeError(f"the model has no input '{name}'; it has {known}")
        self._inputs[name] = ortvalue

    def bind_output(
        self,
        name: str,
        device_type: str = "cpu",
        device_id: int = 0,
        element_type: int | DTypeLike | None = None,
        shape: Sequence[int] | None = None,
        buffer_ptr: int | None = None,
    ) -> None:
        """Without `buffer_ptr`, a run allocates the output, and later runs reuse that if the shape stays."""
        require_host(device_type)
        if buffer_ptr is None:
            self._outputs[name] = OrtValue(None)
            self._preallocated.discard(name)
        elif element_type is None or shape is None:
            raise KilnValueError(
                f"output '{name}' is given a buffer_ptr, so it needs an element_type and a shape"
            )
        else:
            self.bind_ortvalue_output(name, OrtValue(view_of(buffer_ptr, element_type, shape)))

    def bind_ortvalue_output(self, name: str, ortvalue: OrtValue) -> None:
        """The value must have the type and the shape of the result."""
        if not ortvalue.numpy().flags.writeable:
            raise KilnRuntimeError(f"output '{name}' cannot be bound to an array that is read-only")
        self._outputs[name] = ortvalue
        self._preallocated.add(name)

    def get_outputs(self) -> list[OrtValue]:
        """The outputs, in the order in which they were first bound."""
        return list(self._outputs.values())

    get_outputs_as_ortvaluevector = get_outputs

    def copy_outputs_to_cpu(self) -> list[Contents]:
        """Copies of the outputs, which later runs leave alone."""
        return [copy.deepcopy(value._contents) for value in self._outputs.values()]

    def clear_binding_inputs(self) -> None:
        self._inputs.clear()

    def clear_binding_outputs(self) -> None:
        self._outputs.clear()
        self._preallocated.clear()

    def synchronize_inputs(self) -> None:
        """Host memory has nothing to wait for."""

    def synchronize_outputs(self) -> None:
        """A run has ended by the time that it returns."""

    def _store(self, results: Mapping[str, OrtValue]) -> None:
        for name in self._preallocated:
            bound, result = self._outputs[name].numpy(), results[name].numpy()
            if not _alike(bound, result):
                raise KilnRuntimeError(
                    f"output '{name}' is bound to {describe(bound)}, but the result is {describe(result)}"
                )
        for name, value in results.items():
            if _alike(self._outputs[name]._contents, value._contents):
                self._outputs[name].update_inplace(value)
            else:
                self._outputs[name] = value


def _alike(a: Contents, b: Contents) -> bool:
    return (
        isinstance(a, numpy.ndarray)
        and isinstance(b, numpy.ndarray)
        and (a.dtype, a.shape) == (b.dtype, b.shape)
    )
