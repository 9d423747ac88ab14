"""The Python interface of ONNX Runtime, with Kiln underneath.

>>> import kiln.onnxruntime
>>> kiln.onnxruntime.install()
>>> import onnxruntime  # Kiln, here and in other packages.

A setting that cannot change a result is accepted. Any other is honoured, or refused with `UnsupportedError`.
"""

from kiln.onnxruntime._binding import IOBinding
from kiln.onnxruntime._enums import (
    ExecutionMode,
    ExecutionOrder,
    GraphOptimizationLevel,
    OrtAllocatorType,
    OrtDeviceMemoryType,
    OrtDeviceVendorId,
    OrtExecutionProviderDevicePolicy,
    OrtHardwareDeviceType,
    OrtMemoryInfoDeviceType,
    OrtMemType,
)
from kiln.onnxruntime._environment import (
    create_and_register_allocator,
    create_and_register_allocator_v2,
    disable_telemetry_events,
    enable_telemetry_events,
    get_build_info,
    get_version_string,
    has_collective_ops,
    preload_dlls,
    print_debug_info,
    set_default_logger_callback,
    set_default_logger_severity,
    set_default_logger_verbosity,
    set_global_thread_pool_sizes,
    set_seed,
)
from kiln.onnxruntime._loading import ModelMetadata
from kiln.onnxruntime._memory import OrtArenaCfg, OrtDevice, OrtMemoryInfo
from kiln.onnxruntime._options import RunOptions, SessionOptions
from kiln.onnxruntime._ports import NodeArg
from kiln.onnxruntime._providers import get_all_providers, get_available_providers, get_device
from kiln.onnxruntime._refused import (
    AdapterFormat,
    LoraAdapter,
    ModelCompiler,
    OrtEpDevice,
    SparseTensor,
    get_ep_devices,
    register_execution_provider_library,
    unregister_execution_provider_library,
)
from kiln.onnxruntime._session import InferenceSession
from kiln.onnxruntime._values import OrtValue, copy_tensors

__all__ = [
    "AdapterFormat",
    "ExecutionMode",
    "ExecutionOrder",
    "GraphOptimizationLevel",
    "IOBinding",
    "InferenceSession",
    "LoraAdapter",
    "ModelCompiler",
    "ModelMetadata",
    "NodeArg",
    "OrtAllocatorType",
    "OrtArenaCfg",
    "OrtDevice",
    "OrtDeviceMemoryType",
    "OrtDeviceVendorId",
    "OrtEpDevice",
    "OrtExecutionProviderDevicePolicy",
    "OrtHardwareDeviceType",
    "OrtMemType",
    "OrtMemoryInfo",
    "OrtMemoryInfoDeviceType",
    "OrtValue",
    "RunOptions",
    "SessionIOBinding",
    "SessionOptions",
    "SparseTensor",
    "copy_tensors",
    "create_and_register_allocator",
    "create_and_register_allocator_v2",
    "disable_telemetry_events",
    "enable_telemetry_events",
    "get_all_providers",
    "get_available_providers",
    "get_build_info",
    "get_device",
    "get_ep_devices",
    "get_version_string",
    "has_collective_ops",
    "preload_dlls",
    "print_debug_info",
    "register_execution_provider_library",
    "set_default_logger_callback",
    "set_default_logger_severity",
    "set_default_logger_verbosity",
    "set_global_thread_pool_sizes",
    "set_seed",
    "unregister_execution_provider_library",
]

__version__ = version = get_version_string()
package_name = "onnxruntime"
cuda_version = ""
SessionIOBinding = IOBinding

# This import comes last, since capi takes the names above from this module.
from kiln.onnxruntime import capi as capi  # noqa: E402


def install() -> None:
    """From here on, `import onnxruntime` gives this module, whether or not ONNX Runtime is installed.

    Raises:
        Error: ONNX Runtime has been imported already.
    """
    # This is imported late, since importlib.metadata is slow to load.
    from kiln.onnxruntime._install import take_the_name

    take_the_name()
