"""Where values lie. For Kiln that is always host memory, from which a GPU's runs copy."""

from dataclasses import dataclass

from kiln.onnxruntime._enums import OrtAllocatorType, OrtDeviceMemoryType, OrtDeviceVendorId, OrtMemType
from kiln.onnxruntime._errors import refuse


def require_host(device_type: str) -> None:
    if device_type.lower() != "cpu":
        refuse(
            f"OrtValues or bindings on the device '{device_type}'",
            "use 'cpu', or feed `run` DLPack tensors that are on the CUDA device",
        )


class OrtDevice:
    """The CPU."""

    @staticmethod
    def make(ort_device_name: str, device_id: int, vendor_id: int = -1) -> "OrtDevice":
        """Refuses any name but "cpu"."""
        require_host(ort_device_name)
        return OrtDevice()

    def device_id(self) -> int:
        return 0

    def device_type(self) -> int:
        return 0

    def device_vendor_id(self) -> int:
        return OrtDeviceVendorId.NONE

    def device_mem_type(self) -> int:
        return OrtDeviceMemoryType.DEFAULT


@dataclass(frozen=True)
class OrtMemoryInfo:
    """A kind of memory."""

    name: str
    allocator_type: OrtAllocatorType
    device_id: int
    mem_type: OrtMemType
    device_mem_type: OrtDeviceMemoryType = OrtDeviceMemoryType.DEFAULT
    device_vendor_id: int = OrtDeviceVendorId.NONE


HOST_MEMORY = OrtMemoryInfo("Cpu", OrtAllocatorType.ORT_ARENA_ALLOCATOR, 0, OrtMemType.DEFAULT)


class OrtArenaCfg:
    """Accepted for compatibility: Kiln plans each run's memory ahead."""

    def __init__(self, *settings: object) -> None:
        pass
