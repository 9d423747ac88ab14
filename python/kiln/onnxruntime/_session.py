"""InferenceSession: the calls that ONNX Runtime's users already make."""

import dataclasses
import time
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NoReturn

from numpy.typing import DTypeLike

from kiln import _core
from kiln._models import OnnxModel, Path
from kiln.onnxruntime._binding import IOBinding
from kiln.onnxruntime._config import PROVIDER_OPTIONS
from kiln.onnxruntime._errors import KilnRuntimeError, KilnTypeError, KilnValueError, refuse
from kiln.onnxruntime._loading import ModelMetadata, checked_source, load
from kiln.onnxruntime._memory import HOST_MEMORY, OrtMemoryInfo
from kiln.onnxruntime._options import RunOptions, SessionOptions
from kiln.onnxruntime._ports import NodeArg, node_arg
from kiln.onnxruntime._profile import Profile
from kiln.onnxruntime._providers import CPU, Choice, Provider, choose, with_options
from kiln.onnxruntime._running import Runner, in_background
from kiln.onnxruntime._values import OrtValue


class InferenceSession:
    """A compiled model with the interface of onnxruntime.InferenceSession.

    It runs on the first of `providers` that this machine has, and otherwise on the CPU, unless
    `enable_fallback` is off. Each that it lacks gives a warning. `options` are those of `compile`, such as
    `dims`; a `target` among them takes the place of the providers.
    """

    def __init__(
        self,
        path_or_bytes: OnnxModel,
        sess_options: SessionOptions | None = None,
        providers: Sequence[Provider] | None = None,
        provider_options: Sequence[Mapping[str, Any]] | None = None,
        *,
        enable_fallback: bool | int | str = True,
        disabled_optimizers: object = None,
        read_config_from_model: bool | int | str = False,
        **options: Any,
    ) -> None:
        if int(read_config_from_model):
            refuse("read_config_from_model", "give those settings in a SessionOptions")
        given = sess_options or SessionOptions()
        self._options = dataclasses.replace(given, _added=given._added.copy())
        self._may_fall_back = bool(int(enable_fallback))
        self._profile = Profile(given.profile_file_prefix) if given.enable_profiling else None
        wanted = with_options(providers, provider_options) or given._added.providers
        choice = choose(wanted, options.pop("target", None), self._may_fall_back)
        # What `set_providers` needs to compile again.
        self._recipe: tuple[Path | bytes, Mapping[str, Any]] | None = checked_source(path_or_bytes), options
        self._compile(choice)

    def __getstate__(self) -> dict[str, Any]:
        """Without the recipe, which would double the weights, and whose rules may not pickle."""
        return vars(self) | {"_recipe": None, "_profile": None}

    def _compile(self, choice: Choice) -> None:
        if self._recipe is None:
            refuse("moving a session that was pickled to another provider", "make a new session")
        start_ns = time.perf_counter_ns()
        source, keywords = self._recipe
        model, self._ports, self._metadata = load(source, self._options, choice, keywords)
        self._runner, self._choice = Runner(model, self._ports), choice
        if self._profile:
            self._profile.record("session_initialization", start_ns)

    # Running.

    def run(
        self,
        output_names: Sequence[str] | None,
        input_feed: Mapping[str, Any],
        run_options: RunOptions | None = None,
    ) -> list[Any]:
        """Returns the outputs that are named, or all of them. A feed may be an OrtValue or a list too."""
        return self._run(output_names, self._runner.to_feeds(input_feed), run_options)

    def _run(
        self, names: Sequence[str] | None, feeds: dict[str, Any], options: RunOptions | None
    ) -> list[Any]:
        start_ns = time.perf_counter_ns()
        results = self._runner.run(names, feeds, options)
        if self._profile:
            self._profile.record("model_run", start_ns)
        return results

    def run_async(
        self,
        output_names: Sequence[str] | None,
        input_feed: Mapping[str, Any],
        callback: Callable[[list[Any], Any, str], object],
        user_data: object,
        run_options: RunOptions | None = None,
    ) -> None:
        """Runs on another thread, which then calls `callback(outputs, user_data, error)`.

        `error` is "", or else the message, and then there are no outputs.
        """
        names, feeds = list(output_names or ()), self._runner.to_feeds(input_feed)

        def run_and_call_back() -> None:
            try:
                outputs, message = self._run(names, feeds, run_options), ""
            except Exception as error:
                outputs, message = [], str(error) or repr(error)
            callback(outputs, user_data, message)

        in_background(run_and_call_back)

    def run_with_ort_values(
        self,
        output_names: Sequence[str] | None,
        input_dict_ort_values: Mapping[str, OrtValue],
        run_options: RunOptions | None = None,
    ) -> list[OrtValue]:
        """Like `run`, but takes and returns OrtValues."""
        for name, feed in input_dict_ort_values.items():
            if not isinstance(feed, OrtValue):
                raise KilnTypeError(f"input '{name}' must be an OrtValue, not {type(feed).__name__}")
        dtypes = {port.name: port.dtype for port in self._ports.outputs}
        results = self.run(output_names, input_dict_ort_values, run_options)
        names = output_names or [port.name for port in self._ports.outputs]
        return [OrtValue(result, dtypes[name]) for name, result in zip(names, results, strict=True)]

    def io_binding(self) -> IOBinding:
        """A new binding, for `run_with_iobinding`."""
        return IOBinding(self)

    def run_with_iobinding(self, iobinding: IOBinding, run_options: RunOptions | None = None) -> None:
        """Reads the bound inputs, and writes the bound outputs. A failure is a RuntimeError."""
        if iobinding._session is not self:
            raise KilnValueError("this IOBinding belongs to another session")
        names = list(iobinding._outputs)
        if not names:
            raise KilnRuntimeError("no output is bound")
        try:
            results = self.run_with_ort_values(names, iobinding._inputs, run_options)
        except (_core.UnsupportedError, _core.InternalError):
            raise
        except _core.Error as error:
            raise KilnRuntimeError(*error.args) from None
        iobinding._store(dict(zip(names, results, strict=True)))

    def run_with_ortvaluevector(self, *arguments: object, **keywords: object) -> NoReturn:
        """Refused."""
        refuse("run_with_ortvaluevector", "use run_with_ort_values")

    def create_ortvalue_from_shape_and_type(
        self,
        shape: Sequence[int],
        element_type: int | DTypeLike,
        device_type: str,
        device_id: int = 0,
        vendor_id: int = -1,
    ) -> OrtValue:
        """A new tensor of zeros."""
        return OrtValue.ortvalue_from_shape_and_type(shape, element_type, device_type)

    # The model.

    def get_inputs(self) -> list[NodeArg]:
        """The inputs that a run must be given, unless they are optional."""
        return [node_arg(port) for port in self._ports.inputs]

    def get_outputs(self) -> list[NodeArg]:
        """The outputs, in the graph's order."""
        return [node_arg(port) for port in self._ports.outputs]

    def get_overridable_initializers(self) -> list[NodeArg]:
        """The inputs that have a default, which a feed replaces."""
        return [node_arg(port) for port in self._ports.defaults]

    def get_modelmeta(self) -> ModelMetadata:
        """What the file says of itself."""
        return self._metadata

    def get_input_memory_infos(self) -> list[OrtMemoryInfo]:
        """Host memory, for each input."""
        return [HOST_MEMORY for _ in self._ports.inputs]

    def get_output_memory_infos(self) -> list[OrtMemoryInfo]:
        """Host memory, for each output."""
        return [HOST_MEMORY for _ in self._ports.outputs]

    def get_input_epdevices(self) -> list[None]:
        """None for each input, since none has to be on a device."""
        return [None for _ in self._ports.inputs]

    def get_session_options(self) -> SessionOptions:
        """A copy of the options, as they were when the session was made."""
        return self._options

    # Providers.

    def get_providers(self) -> list[str]:
        """The one provider that runs the model."""
        return [self._choice.provider]

    def get_provider_options(self) -> dict[str, dict[str, str]]:
        """The options of that provider, under its name."""
        provider = self._choice.provider
        return {provider: {} if provider == CPU else {"device_id": "0", **self._choice.options}}

    def set_providers(
        self,
        providers: Sequence[Provider] | None = None,
        provider_options: Sequence[Mapping[str, Any]] | None = None,
    ) -> None:
        """Compiles the model again, if another provider is to run it. If that fails, nothing changes."""
        wanted = with_options(providers, provider_options) or self._options._added.providers
        choice = choose(wanted, None, self._may_fall_back)
        if choice.provider == self._choice.provider:
            self._choice = self._choice._replace(options=choice.options)
        else:
            self._compile(choice)

    def enable_fallback(self) -> None:
        """Lets `set_providers` take the CPU, with a warning, if none of its providers is here."""
        self._may_fall_back = True

    def disable_fallback(self) -> None:
        """Makes that an error. Either way, a run that fails is not tried again on another provider."""
        self._may_fall_back = False

    def set_ep_dynamic_options(self, options: Mapping[str, str]) -> None:
        """Takes those that cannot change a result, to no effect."""
        for key, value in options.items():
            PROVIDER_OPTIONS.check(key, value)

    def get_provider_graph_assignment_info(self) -> NoReturn:
        """Refused."""
        refuse("get_provider_graph_assignment_info", "the provider in get_providers() runs every node")

    def release_captured_graph(self, graph_annotation_id: int = 0) -> None:
        """There is never one to release."""

    def get_tuning_results(self) -> list[object]:
        """None: `kiln.tune` keeps its results in a database, which the keyword `tuning` names."""
        return []

    def set_tuning_results(self, results: Sequence[object], *, error_on_invalid: bool = False) -> None:
        """Results for ONNX Runtime's kernels do not apply to Kiln's, which is an error only on request."""
        if results and error_on_invalid:
            refuse("ONNX Runtime's tuning results", "use kiln.tune, and the keyword `tuning`")

    # Profiling.

    def end_profiling(self) -> str:
        """Writes the times of the compile and of each run. Returns the path, or "" if not profiling."""
        return self._profile.end() if self._profile else ""

    def get_profiling_start_time_ns(self) -> int:
        """The `time.time_ns()` from which the profile counts, or 0."""
        return self._profile.start_time_ns if self._profile else 0
