"""The settings of a session, and of a run."""

import copy
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NoReturn

import numpy
from numpy.typing import NDArray

from kiln import _core
from kiln.onnxruntime._config import RUN_CONFIG, SESSION_CONFIG
from kiln.onnxruntime._enums import (
    ExecutionMode,
    ExecutionOrder,
    GraphOptimizationLevel,
    OrtExecutionProviderDevicePolicy,
)
from kiln.onnxruntime._errors import KilnRuntimeError, refuse
from kiln.onnxruntime._providers import CPU, Provider, get_available_providers
from kiln.onnxruntime._values import OrtValue


@dataclass
class Additions:
    """What the `add_` methods of `SessionOptions` have gathered."""

    config: dict[str, str] = field(default_factory=dict)
    providers: list[Provider] = field(default_factory=list)
    sizes_by_name: dict[str, int] = field(default_factory=dict)
    sizes_by_denotation: dict[str, int] = field(default_factory=dict)
    initializers: dict[str, NDArray[Any]] = field(default_factory=dict)
    external_initializers: dict[str, NDArray[Any]] = field(default_factory=dict)
    external_files: dict[str, NDArray[numpy.uint8]] = field(default_factory=dict)

    def copy(self) -> "Additions":
        """It shares the arrays, which may be as large as the model."""
        return Additions(**{name: copy.copy(part) for name, part in vars(self).items()})


class Cancellation:
    """A request to stop. It means nothing to another process, so a pickle starts without it."""

    def __init__(self) -> None:
        self.stop = _core.Stop()

    def __reduce__(self) -> tuple[Any, ...]:
        return Cancellation, ()


@dataclass(slots=True)
class SessionOptions:
    """Settings for an `InferenceSession`.

    `intra_op_num_threads` is the most threads that one run uses, and 0 takes every core. `enable_profiling`
    records the session's runs for `end_profiling`. An `optimized_model_filepath` is refused. The others
    cannot change a result, and have no effect: kernels run one after another and are deterministic, Kiln
    always optimises and plans its memory, and it logs nothing.
    """

    intra_op_num_threads: int = 0
    inter_op_num_threads: int = 0
    graph_optimization_level: int = GraphOptimizationLevel.ORT_ENABLE_ALL
    enable_cpu_mem_arena: bool = True
    enable_mem_pattern: bool = True
    log_severity_level: int = -1
    log_verbosity_level: int = 0
    logid: str = ""
    enable_mem_reuse: bool = True
    enable_profiling: bool = False
    profile_file_prefix: str = "onnxruntime_profile_"
    execution_mode: int = ExecutionMode.ORT_SEQUENTIAL
    execution_order: int = ExecutionOrder.DEFAULT
    optimized_model_filepath: str = ""
    use_deterministic_compute: bool = False
    use_per_session_threads: bool = True
    _added: Additions = field(default_factory=Additions, repr=False, kw_only=True)
    _loading: Cancellation = field(default_factory=Cancellation, repr=False, compare=False, kw_only=True)

    def add_session_config_entry(self, key: str, value: str, /) -> None:
        """Raises `UnsupportedError` for an entry that Kiln does not know, or cannot honour."""
        SESSION_CONFIG.check(key, value)
        self._added.config[key] = value

    def get_session_config_entry(self, key: str, /) -> str:
        """The value that was added for `key`."""
        return SESSION_CONFIG.look_up(self._added.config, key)

    def add_free_dimension_override_by_name(self, name: str, size: int, /) -> None:
        """Fixes a dimension of the inputs, as `dims` does. A model that lacks it is left alone."""
        self._added.sizes_by_name[name] = size

    def add_free_dimension_override_by_denotation(self, denotation: str, size: int, /) -> None:
        """Fixes each dimension of the inputs that is marked so, as with "DATA_BATCH"."""
        self._added.sizes_by_denotation[denotation.upper()] = size

    def add_initializer(self, name: str, value: OrtValue, /) -> None:
        """Replaces the initializer of this name, if the model has one. Each session takes a copy."""
        _add_once(self._added.initializers, name, value.numpy())

    def add_external_initializers(self, names: Sequence[str], values: Sequence[OrtValue], /) -> None:
        """Gives the data of initializers that the model keeps in other files."""
        for name, value in zip(names, values, strict=True):
            _add_once(self._added.external_initializers, name, value.numpy())

    def add_external_initializers_from_files_in_memory(
        self, names: Sequence[str], buffers: Sequence[Any], lengths: Sequence[int], /
    ) -> None:
        """Gives the contents of the files that hold the model's external data."""
        for name, buffer, length in zip(names, buffers, lengths, strict=True):
            _add_once(self._added.external_files, name, numpy.frombuffer(buffer, numpy.uint8, length))

    def add_provider(self, name: str, options: Mapping[str, str], /) -> None:
        """Adds to the providers of a session that is given none of its own."""
        self._added.providers.append((name, dict(options)))

    def has_providers(self) -> bool:
        """Whether a provider has been added, or chosen by a policy."""
        return bool(self._added.providers)

    def set_provider_selection_policy(self, policy: OrtExecutionProviderDevicePolicy, /) -> None:
        """Adds the provider that the policy chooses on this machine."""
        policies = OrtExecutionProviderDevicePolicy
        wants_the_best = policy in (policies.PREFER_GPU, policies.MAX_PERFORMANCE)
        self.add_provider(get_available_providers()[0] if wants_the_best else CPU, {})

    def set_load_cancellation_flag(self, is_cancelled: bool, /) -> None:
        """Stops the compiles of sessions that are being made with these options, from any thread."""
        self._loading.stop.is_requested = bool(is_cancelled)

    def register_custom_ops_library(self, path: str, /) -> NoReturn:
        """Refused."""
        refuse(f"libraries of custom operators, such as {path}", "export the model with ONNX's own operators")

    def add_provider_for_devices(self, devices: object, options: object, /) -> NoReturn:
        """Refused."""
        refuse("choosing providers by their devices", "name one with add_provider")

    def set_provider_selection_policy_delegate(self, delegate: object, /) -> NoReturn:
        """Refused."""
        refuse("choosing providers by their devices", "name one with add_provider")

    def set_ep_context_data_read_func(self, read_func: object, max_data_size: int) -> NoReturn:
        """Refused."""
        refuse("models that a provider has compiled", "open the original ONNX file")

    def clear_ep_context_data_read_func(self) -> None:
        """There is never one to clear."""


def _add_once(arrays: dict[str, NDArray[Any]], name: str, array: NDArray[Any]) -> None:
    if name in arrays:
        raise KilnRuntimeError(f"'{name}' has been added already")
    arrays[name] = array


@dataclass(slots=True, eq=False)
class RunOptions:
    """Settings for runs. `terminate` stops them; the others cannot change a result, and have no effect."""

    log_severity_level: int = -1
    log_verbosity_level: int = 0
    logid: str = ""
    only_execute_path_to_fetches: bool = False
    _config: dict[str, str] = field(default_factory=dict, init=False, repr=False)
    _running: Cancellation = field(default_factory=Cancellation, init=False, repr=False)

    @property
    def terminate(self) -> bool:
        """While it is set, runs with these options raise `Fail`. One under way first ends its kernel."""
        return self._running.stop.is_requested

    @terminate.setter
    def terminate(self, is_requested: bool) -> None:
        self._running.stop.is_requested = bool(is_requested)

    def add_run_config_entry(self, key: str, value: str, /) -> None:
        """Raises `UnsupportedError` for an entry that Kiln does not know."""
        RUN_CONFIG.check(key, value)
        self._config[key] = value

    def get_run_config_entry(self, key: str, /) -> str:
        """The value that was added for `key`."""
        return RUN_CONFIG.look_up(self._config, key)

    def add_active_adapter(self, adapter: object, /) -> NoReturn:
        """Refused."""
        refuse("LoRA adapters", "feed the adapter's weights to the run by name")
