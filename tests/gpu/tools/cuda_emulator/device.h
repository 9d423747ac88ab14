// As much of CUDA C as Kiln's kernels use, for the host. The NVRTC stand-in puts it ahead of each kernel.
// It includes no standard header, since those would cost more time than the kernel does.
#pragma once

#include "abi.h"

#define __global__ __attribute__((always_inline))
#define __device__
#define __forceinline__ inline
#define __launch_bounds__(...)
#define __align__(bytes) __attribute__((aligned(bytes)))
// Each core loads its own copy of a kernel, and runs one block at a time.
#define __shared__ static __attribute__((section("emu_shared"), used, retain))

extern "C" __attribute__((weak)) char __start_emu_shared[], __stop_emu_shared[];

namespace emu {

static Registers registers;

inline void join(Collective collective, void* operands, int line) {
  const Index thread = registers.thread;
  registers.services->join(collective, operands, line);
  registers.thread = thread;
}

[[noreturn]] inline void report(Misuse misuse, int line) {
  registers.services->report(misuse, line);
  __builtin_unreachable();
}

}  // namespace emu

static const emu::Index& threadIdx = emu::registers.thread;
static const emu::Index& blockIdx = emu::registers.block;
static const emu::Index& blockDim = emu::registers.block_size;
static const emu::Index& gridDim = emu::registers.grid_size;

inline void __syncthreads(int line = __builtin_LINE()) { emu::join(emu::Collective::Barrier, nullptr, line); }

#define EMU_SHUFFLE(T)                                                                    \
  inline T __shfl_sync(unsigned mask, T value, int source, int line = __builtin_LINE()) { \
    if (mask != 0xffffffff) emu::report(emu::Misuse::PartialMask, line);                  \
    emu::Shuffle shuffle = {0, source, 0};                                                \
    __builtin_memcpy(&shuffle.value, &value, sizeof(T));                                  \
    emu::join(emu::Collective::Shuffle, &shuffle, line);                                  \
    __builtin_memcpy(&value, &shuffle.result, sizeof(T));                                 \
    return value;                                                                         \
  }
EMU_SHUFFLE(int)
EMU_SHUFFLE(unsigned)
EMU_SHUFFLE(long long)
EMU_SHUFFLE(unsigned long long)
EMU_SHUFFLE(float)
EMU_SHUFFLE(double)

inline float __int_as_float(int x) { return __builtin_bit_cast(float, x); }
inline int __float_as_int(float x) { return __builtin_bit_cast(int, x); }
inline double __longlong_as_double(long long x) { return __builtin_bit_cast(double, x); }
inline long long __double_as_longlong(double x) { return __builtin_bit_cast(long long, x); }

// clang-format off
#define EMU_UNARY(name) extern "C" float name##f(float); extern "C" double name(double);
#define EMU_BINARY(name) extern "C" float name##f(float, float); extern "C" double name(double, double);
EMU_UNARY(acos) EMU_UNARY(acosh) EMU_UNARY(asin) EMU_UNARY(asinh) EMU_UNARY(atan) EMU_UNARY(atanh)
EMU_UNARY(ceil) EMU_UNARY(cos) EMU_UNARY(cosh) EMU_UNARY(erf) EMU_UNARY(exp) EMU_UNARY(exp2) EMU_UNARY(expm1)
EMU_UNARY(fabs) EMU_UNARY(floor) EMU_UNARY(log) EMU_UNARY(log1p) EMU_UNARY(log2) EMU_UNARY(rint)
EMU_UNARY(round) EMU_UNARY(sin) EMU_UNARY(sinh) EMU_UNARY(sqrt) EMU_UNARY(tan) EMU_UNARY(tanh)
EMU_UNARY(trunc)
EMU_BINARY(atan2) EMU_BINARY(copysign) EMU_BINARY(fmax) EMU_BINARY(fmin) EMU_BINARY(fmod) EMU_BINARY(pow)
extern "C" float fmaf(float, float, float);
extern "C" double fma(double, double, double);

inline bool isnan(double x) { return __builtin_isnan(x); }
inline bool isinf(double x) { return __builtin_isinf(x); }

#define EMU_MIN_MAX(T) \
  inline T min(T a, T b) { return a < b ? a : b; } \
  inline T max(T a, T b) { return a > b ? a : b; }
EMU_MIN_MAX(int)
EMU_MIN_MAX(unsigned)
EMU_MIN_MAX(long long)
EMU_MIN_MAX(unsigned long long)
// clang-format on

/// The bodies of the prelude's functions that hold inline PTX.
namespace emu::ptx {

/// Becomes whichever type of its size the prelude's function returns.
template <typename T>
struct Bits {
  template <typename Result>
  operator Result() const {
    return __builtin_bit_cast(Result, value);
  }
  T value;
};

inline float kiln_half_to_float(unsigned short x, int) { return __builtin_bit_cast(_Float16, x); }

inline unsigned short kiln_float_to_half(float x, int) {
  return __builtin_bit_cast(unsigned short, static_cast<_Float16>(x));
}

inline Bits<_Float16[8]> load_matrix(Collective collective, const void* row, int line) {
  LoadMatrix load = {row, {}};
  join(collective, &load, line);
  return __builtin_bit_cast(Bits<_Float16[8]>, load.result);
}

inline auto kiln_load_matrix(const void* row, int line) {
  return load_matrix(Collective::LoadMatrix, row, line);
}

inline auto kiln_load_matrix_transposed(const void* row, int line) {
  return load_matrix(Collective::LoadMatrixTransposed, row, line);
}

template <typename A, typename B, typename C>
C multiply(Mma::Factors factors, A a, B b, C c, int line) {
  Mma mma;
  mma.factors = factors;
  static_assert(sizeof(a) == sizeof(mma.a) && sizeof(b) == sizeof(mma.b));
  __builtin_memcpy(mma.a, &a, sizeof(a));
  __builtin_memcpy(mma.b, &b, sizeof(b));
  __builtin_memcpy(mma.c, &c, sizeof(c));
  join(Collective::Mma, &mma, line);
  return __builtin_bit_cast(C, mma.c);
}

#define EMU_MMA(name, factors)                             \
  template <typename A, typename B, typename C>            \
  C name(A a, B b, C c, int line) {                        \
    return multiply(Mma::Factors::factors, a, b, c, line); \
  }
EMU_MMA(kiln_mma, Half)
EMU_MMA(kiln_mma_bf16, Bfloat)
EMU_MMA(kiln_mma_u8, Unsigned)
EMU_MMA(kiln_mma_s8, Signed)

inline void kiln_copy_async(void* to, const void* from, bool is_inside, int line) {
  registers.services->copy_async(to, is_inside ? from : nullptr, line);
}

template <template <int> typename Lag, int kLag>
void kiln_await_copies(Lag<kLag>, int) {
  registers.services->await_copies(kLag);
}

}  // namespace emu::ptx

namespace emu {

/// The NVRTC stand-in sends every cast to a vector pointer through this.
template <typename Vector>
struct Checked {
  __attribute__((always_inline)) explicit Checked(const void* pointer, int line = __builtin_LINE())
      : address(const_cast<void*>(pointer)) {
    if (reinterpret_cast<unsigned long>(pointer) % alignof(Vector) != 0) report(Misuse::Misaligned, line);
    if (__builtin_dynamic_object_size(pointer, 0) < sizeof(Vector)) report(Misuse::OutsideArray, line);
  }
  operator Vector*() const { return static_cast<Vector*>(address); }
  void* address;
};

/// How the compiler's check of array bounds begins its report.
struct CheckSite {
  const char* file;
  int line;
};

extern "C" void __ubsan_handle_out_of_bounds_abort(const CheckSite* site, void*) {
  report(Misuse::OutsideArray, site->line);
}

template <typename T>
struct Parameter;

template <>
struct Parameter<long long> {
  static constexpr char kLetter = 'i';
  static long long from(unsigned long long bits) { return static_cast<long long>(bits); }
};

template <typename T>
struct Parameter<T*> {
  static constexpr char kLetter = 'p';
  /// The driver has checked the alignment. Saying so removes most of the checks on accesses.
  static T* from(unsigned long long bits) {
    return static_cast<T*>(__builtin_assume_aligned(reinterpret_cast<void*>(bits), 16));
  }
};

template <typename T, T... Values>
struct Sequence {};

template <auto kKernel>
struct Entry;

template <typename... Parameters, void (*kKernel)(Parameters...)>
struct Entry<kKernel> {
  static constexpr char kLetters[] = {Parameter<Parameters>::kLetter..., '\0'};

  template <int... Positions>
  static void call(const unsigned long long* arguments, Sequence<int, Positions...>) {
    kKernel(Parameter<Parameters>::from(arguments[Positions])...);
  }

  static void run_thread(const unsigned long long* arguments) {
    call(arguments, __make_integer_seq<Sequence, int, sizeof...(Parameters)>());
  }
};

}  // namespace emu

/// The NVRTC stand-in puts this after the kernel.
#define EMU_EXPORT(name, max_threads, dynamic_bytes)                                                 \
  extern "C" __attribute__((visibility("default")))                                                  \
  const emu::Kernel emu_kernel = {#name,           __FILE__,           emu::Entry<name>::kLetters,   \
                                  max_threads,     dynamic_bytes,      emu::Entry<name>::run_thread, \
                                  &emu::registers, __start_emu_shared, __stop_emu_shared};
