// Stand-ins for generated code, so that the runtime is tested without the compiler.

#include "runtime/kernel_abi.h"

using kiln::runtime::Import;
using kiln::runtime::KernelContext;

#define KERNEL(name)                                                                         \
  extern "C" [[gnu::visibility("default")]] void name([[maybe_unused]] void* const* buffers, \
                                                      [[maybe_unused]] const int64_t* dims,  \
                                                      [[maybe_unused]] const KernelContext* context)

namespace {

float* floats(void* buffer) { return static_cast<float*>(buffer); }
int64_t* integers(void* buffer) { return static_cast<int64_t*>(buffer); }

}  // namespace

/// (a, b, sum; n), in parallel.
KERNEL(add) {
  const auto task = [](const void* closure, int64_t begin, int64_t end, std::byte*) {
    const auto* arrays = static_cast<float* const*>(closure);
    for (int64_t i = begin; i < end; ++i) arrays[2][i] = arrays[0][i] + arrays[1][i];
  };
  context->parallel_for(context, task, static_cast<const void*>(buffers), dims[0]);
}

[[gnu::visibility("default")]] Import imports[] asm("kiln.imports") = {{"powf"}, {"__popcountdi2"}, {}};

/// (int64 x, y): y = 3 to the power of the number of ones in x. Calls into both libm and libgcc_s.
KERNEL(power_of_ones) {
  const int ones = reinterpret_cast<int (*)(int64_t)>(imports[1].address)(*integers(buffers[0]));
  *floats(buffers[1]) =
      reinterpret_cast<float (*)(float, float)>(imports[0].address)(3, static_cast<float>(ones));
}

/// (x, count; n)
KERNEL(count_positive) {
  int64_t count = 0;
  for (int64_t i = 0; i < dims[0]; ++i) count += floats(buffers[0])[i] > 0 ? 1 : 0;
  *integers(buffers[1]) = count;
}

/// (x, positive; n)
KERNEL(keep_positive) {
  float* next = floats(buffers[1]);
  for (int64_t i = 0; i < dims[0]; ++i) {
    if (floats(buffers[0])[i] > 0) *next++ = floats(buffers[0])[i];
  }
}

/// (out; index, value)
KERNEL(store) { integers(buffers[0])[dims[0]] = dims[1]; }

/// (any, out): the addresses of `any`, of the shared scratch and of the caller's own.
KERNEL(addresses) {
  int64_t* const out = integers(buffers[1]);
  out[0] = reinterpret_cast<int64_t>(buffers[0]);
  out[1] = reinterpret_cast<int64_t>(context->scratch);
  const auto task = [](const void* closure, int64_t, int64_t, std::byte* scratch) {
    *integers(const_cast<void*>(closure)) = reinterpret_cast<int64_t>(scratch);
  };
  context->parallel_for(context, task, out + 2, 1);
}

/// (char[8] out): text that a test can find in the object, and change.
KERNEL(sign) {
  static const volatile char kSignature[] = "original";
  for (int i = 0; i < 8; ++i) static_cast<char*>(buffers[0])[i] = kSignature[i];
}
