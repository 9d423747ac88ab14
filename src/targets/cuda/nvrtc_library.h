// The part of NVRTC that Kiln calls. A test holds each declaration to nvrtc.h.
#pragma once

#include <cstddef>

struct _nvrtcProgram;

namespace kiln::cuda {

using NvrtcProgram = _nvrtcProgram*;

enum class NvrtcStatus : unsigned { Success = 0, Compilation = 6 };

/// Throws unless `status` is success.
void check(NvrtcStatus status, const char* call);

void* find_nvrtc_symbol(const char* name);

/// A function of NVRTC's. Calling it throws if it fails.
template <typename... Parameters>
struct NvrtcCall {
  explicit NvrtcCall(const char* symbol)
      : name(symbol),
        unchecked(reinterpret_cast<NvrtcStatus (*)(Parameters...)>(find_nvrtc_symbol(symbol))) {}

  void operator()(Parameters... arguments) const { check(unchecked(arguments...), name); }

  const char* name;
  NvrtcStatus (*unchecked)(Parameters...);
};

struct Nvrtc {
  NvrtcCall<int*, int*> get_version{"nvrtcVersion"};
  NvrtcCall<int*> count_archs{"nvrtcGetNumSupportedArchs"};
  NvrtcCall<int*> get_archs{"nvrtcGetSupportedArchs"};
  NvrtcCall<NvrtcProgram*, const char*, const char*, int, const char* const*, const char* const*> create{
      "nvrtcCreateProgram"};
  NvrtcCall<NvrtcProgram*> destroy{"nvrtcDestroyProgram"};
  NvrtcCall<NvrtcProgram, int, const char* const*> compile{"nvrtcCompileProgram"};
  NvrtcCall<NvrtcProgram, size_t*> get_log_size{"nvrtcGetProgramLogSize"};
  NvrtcCall<NvrtcProgram, char*> get_log{"nvrtcGetProgramLog"};
  NvrtcCall<NvrtcProgram, size_t*> get_cubin_size{"nvrtcGetCUBINSize"};
  NvrtcCall<NvrtcProgram, char*> get_cubin{"nvrtcGetCUBIN"};
  NvrtcCall<NvrtcProgram, size_t*> get_ptx_size{"nvrtcGetPTXSize"};
  NvrtcCall<NvrtcProgram, char*> get_ptx{"nvrtcGetPTX"};
};

/// Found and opened on the first call. Throws if this machine has none.
const Nvrtc& nvrtc();

}  // namespace kiln::cuda
