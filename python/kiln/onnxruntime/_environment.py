"""The functions that concern the whole process."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

from kiln import _core
from kiln.onnxruntime._errors import KilnRuntimeError
from kiln.onnxruntime._memory import OrtArenaCfg, OrtMemoryInfo
from kiln.onnxruntime._providers import get_available_providers

# The release of ONNX Runtime whose interface this is. Applications compare it with those that they need.
VERSION = "1.32.0"


@dataclass
class SharedPool:
    """For the sessions whose `use_per_session_threads` is off."""

    threads: int = 0


shared_pool = SharedPool()


def get_version_string() -> str:
    """The release of ONNX Runtime whose interface this is. Kiln's own is `kiln.__version__`."""
    return VERSION


def get_build_info() -> str:
    """A line that names Kiln and its version."""
    return f"Kiln {_core.__version__}, with the interface of ONNX Runtime {VERSION}"


def print_debug_info() -> None:
    """Prints the versions, and the providers that are here."""
    print(f"{get_build_info()}\nProviders: {', '.join(get_available_providers())}")


def has_collective_ops() -> bool:
    """Kiln has no operators that span devices."""
    return False


def set_seed(seed: int, /) -> None:
    """Makes the random numbers of later runs repeatable. They are not those that ONNX Runtime draws."""
    _core.seed_runs(seed % 2**64)


def set_global_thread_pool_sizes(intra_op_num_threads: int = 0, inter_op_num_threads: int = 0) -> None:
    """Sets the threads of later sessions whose `use_per_session_threads` is off."""
    shared_pool.threads = intra_op_num_threads


def set_default_logger_severity(severity: int, /) -> None:
    """No effect: Kiln logs nothing."""
    if severity not in range(5):
        raise KilnRuntimeError(f"the severity must be from 0 (verbose) to 4 (fatal), not {severity}")


def set_default_logger_verbosity(verbosity: int, /) -> None:
    """No effect: Kiln logs nothing."""


def set_default_logger_callback(callback: Callable[..., None] | None, severity: int = 2) -> None:
    """No effect: Kiln logs nothing."""


def disable_telemetry_events() -> None:
    """No effect: Kiln has no telemetry."""


def enable_telemetry_events() -> None:
    """No effect: Kiln has no telemetry."""


def preload_dlls(
    cuda: bool = True, cudnn: bool = True, msvc: bool = True, directory: str | None = None
) -> None:
    """No effect: Kiln needs none of those libraries."""


def create_and_register_allocator(memory: OrtMemoryInfo, arena: OrtArenaCfg | None, /) -> None:
    """No effect: Kiln plans each run's memory ahead."""


def create_and_register_allocator_v2(
    provider: str, memory: OrtMemoryInfo, options: Mapping[str, str], arena: OrtArenaCfg | None, /
) -> None:
    """No effect: Kiln plans each run's memory ahead."""
