"""Which settings, of those that are given as strings, Kiln takes.

A table maps a pattern of keys to the one value that is taken, or to ANY. A setting is listed with ANY if it
is honoured, or if it only tunes how ONNX Runtime works. Whatever is not listed is refused, since it might
change a result or promise an effect.
"""

from collections.abc import Mapping
from fnmatch import fnmatchcase
from typing import NamedTuple

from kiln.onnxruntime._errors import KilnRuntimeError, KilnTypeError, refuse

ANY = None

FORBID_THE_CPU = "session.disable_cpu_ep_fallback"
EXTERNAL_DATA_FOLDER = "session.model_external_initializers_file_folder_path"


class Settings(NamedTuple):
    kind: str
    taken: Mapping[str, str | None]

    def check(self, key: str, value: str) -> None:
        """Raises unless Kiln takes this value for this key."""
        if not (isinstance(key, str) and isinstance(value, str)):
            raise KilnTypeError(f"a {self.kind} and its value must be strings, not {key!r} and {value!r}")
        values = [only for pattern, only in self.taken.items() if fnmatchcase(key, pattern)]
        if not values:
            refuse(f"the {self.kind} '{key}'", "leave it out")
        if values[0] not in (ANY, value):
            refuse(
                f"the {self.kind} '{key}' with the value '{value}'", f"leave it out, or give '{values[0]}'"
            )

    def look_up(self, entries: Mapping[str, str], key: str) -> str:
        if key not in entries:
            raise KilnRuntimeError(f"the {self.kind} '{key}' has not been set")
        return entries[key]


SESSION_CONFIG = Settings(
    "session config entry",
    {
        FORBID_THE_CPU: ANY,
        EXTERNAL_DATA_FOLDER: ANY,
        # Threads.
        "session.dynamic_block_base": ANY,
        "session.force_spinning_stop": ANY,
        "session.inter_op.*": ANY,
        "session.intra_op.*": ANY,
        # Memory.
        "session.disable_prepacking": ANY,
        "session.external_data_loader.*": ANY,
        "session.prepack.*": ANY,
        "session.use_device_allocator_for_initializers": ANY,
        "session.use_env_allocators": ANY,
        "session.use_external_initializer_file_buffers_directly": ANY,
        "session.use_ort_model_bytes_*": ANY,
        # Rewrites and kernels. Some permit an approximation, and Kiln computes what the model says.
        "mlas.*": ANY,
        "optimization.*": ANY,
        "session.disable_aot_function_inlining": ANY,
        "session.disable_double_qdq_remover": ANY,
        "session.disable_qdq_constant_folding": ANY,
        "session.disable_quant_qdq": ANY,
        "session.enable_dq_matmulnbits_fusion": ANY,
        "session.enable_quant_qdq_cleanup": ANY,
        "session.graph_optimizations_loop_level": ANY,
        "session.qdq_matmulnbits_*": ANY,
        "session.qdqisint8allowed": ANY,
        "session.x64quantprecision": ANY,
        # The layout of files that are written only on a further request, which is refused.
        "ep.context_embed_mode": ANY,
        "ep.context_file_path": ANY,
        "session.optimized_model_external_initializers_*": ANY,
        "session.save_model_format": ANY,
        # These defaults are what Kiln does.
        "ep.context_enable": "0",
        "session.allow_released_opsets_only": "0",
        "session.load_model_format": "ONNX",
        "session.record_ep_graph_assignment_info": "0",
        "session.set_denormal_as_zero": "0",
        "session.strict_shape_type_inference": "0",
    },
)

RUN_CONFIG = Settings(
    "run config entry",
    {
        "disable_synchronize_execution_providers": ANY,
        "gpu_graph_id": ANY,
        "memory.enable_memory_arena_shrinkage": ANY,
    },
)

PROVIDER_OPTIONS = Settings(
    "provider option",
    {
        "arena_extend_strategy": ANY,
        "cudnn_*": ANY,
        "do_copy_in_default_stream": ANY,
        "enable_cuda_graph": ANY,
        "enable_skip_layer_norm_strict_mode": ANY,
        "ep.dynamic.workload_type": ANY,
        "fuse_conv_bias": ANY,
        "gpu_mem_limit": ANY,
        "prefer_nhwc": ANY,
        "sdpa_kernel": ANY,
        "tunable_op_*": ANY,
        "use_arena": ANY,
        "use_ep_level_unified_stream": ANY,
        "use_tf32": ANY,
        "device_id": "0",
        "gpu_external_*": "0",
        "has_user_compute_stream": "0",
        "user_compute_stream": "0",
    },
)
