#pragma once

#include <string_view>

namespace kiln::cuda {

// What kernels need beyond the language, so that their source includes no header. All inline PTX is here.

inline constexpr std::string_view kVectorType = R"(template <typename T, int N>
struct __align__(sizeof(T) * N < 16 ? sizeof(T) * N : 16) vec {
  T s[N];
};
)";

inline constexpr std::string_view kHalfType = R"(typedef unsigned short half_bits;
__device__ inline float kiln_half_to_float(half_bits x) {
  float y;
  asm("cvt.f32.f16 %0, %1;" : "=f"(y) : "h"(x));
  return y;
}
__device__ inline half_bits kiln_float_to_half(float x) {
  half_bits y;
  asm("cvt.rn.f16.f32 %0, %1;" : "=h"(y) : "f"(x));
  return y;
}
)";

inline constexpr std::string_view kMatrixLoads = R"(template <typename T>
__device__ inline vec<T, 16 / sizeof(T)> kiln_load_matrix(const T* row) {
  vec<unsigned, 4> r;
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
               : "=r"(r.s[0]), "=r"(r.s[1]), "=r"(r.s[2]), "=r"(r.s[3])
               : "r"((unsigned)__cvta_generic_to_shared(row))
               : "memory");
  return *(const vec<T, 16 / sizeof(T)>*)&r;
}
__device__ inline vec<half_bits, 8> kiln_load_matrix_transposed(const half_bits* row) {
  vec<unsigned, 4> r;
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
               : "=r"(r.s[0]), "=r"(r.s[1]), "=r"(r.s[2]), "=r"(r.s[3])
               : "r"((unsigned)__cvta_generic_to_shared(row))
               : "memory");
  return *(const vec<half_bits, 8>*)&r;
}
)";

/// Turing takes half of the depth at a time, in the same fragments.
inline constexpr std::string_view kHalfProduct =
    R"(__device__ inline vec<float, 4> kiln_mma(vec<half_bits, 8> a, vec<half_bits, 4> b, vec<float, 4> c) {
  const vec<unsigned, 4> x = *(const vec<unsigned, 4>*)&a;
  const vec<unsigned, 2> y = *(const vec<unsigned, 2>*)&b;
#if __CUDA_ARCH__ >= 800
  asm volatile("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 "
               "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
               : "+f"(c.s[0]), "+f"(c.s[1]), "+f"(c.s[2]), "+f"(c.s[3])
               : "r"(x.s[0]), "r"(x.s[1]), "r"(x.s[2]), "r"(x.s[3]), "r"(y.s[0]), "r"(y.s[1]));
#else
  for (int i = 0; i < 2; ++i)
    asm volatile("mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 "
                 "{%0, %1, %2, %3}, {%4, %5}, {%6}, {%0, %1, %2, %3};"
                 : "+f"(c.s[0]), "+f"(c.s[1]), "+f"(c.s[2]), "+f"(c.s[3])
                 : "r"(x.s[2 * i]), "r"(x.s[2 * i + 1]), "r"(y.s[i]));
#endif
  return c;
}
)";

inline constexpr std::string_view kBfloatProduct =
    R"(__device__ inline vec<float, 4> kiln_mma_bf16(vec<half_bits, 8> a, vec<half_bits, 4> b, vec<float, 4> c) {
  const vec<unsigned, 4> x = *(const vec<unsigned, 4>*)&a;
  const vec<unsigned, 2> y = *(const vec<unsigned, 2>*)&b;
  asm volatile("mma.sync.aligned.m16n8k16.row.col.f32.bf16.bf16.f32 "
               "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
               : "+f"(c.s[0]), "+f"(c.s[1]), "+f"(c.s[2]), "+f"(c.s[3])
               : "r"(x.s[0]), "r"(x.s[1]), "r"(x.s[2]), "r"(x.s[3]), "r"(y.s[0]), "r"(y.s[1]));
  return c;
}
)";

inline constexpr std::string_view kUnsignedProduct =
    R"(__device__ inline vec<int, 4> kiln_mma_u8(vec<unsigned char, 16> a, vec<signed char, 8> b, vec<int, 4> c) {
  const vec<unsigned, 4> x = *(const vec<unsigned, 4>*)&a;
  const vec<unsigned, 2> y = *(const vec<unsigned, 2>*)&b;
  asm volatile("mma.sync.aligned.m16n8k32.row.col.s32.u8.s8.s32 "
               "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
               : "+r"(c.s[0]), "+r"(c.s[1]), "+r"(c.s[2]), "+r"(c.s[3])
               : "r"(x.s[0]), "r"(x.s[1]), "r"(x.s[2]), "r"(x.s[3]), "r"(y.s[0]), "r"(y.s[1]));
  return c;
}
)";

inline constexpr std::string_view kSignedProduct =
    R"(__device__ inline vec<int, 4> kiln_mma_s8(vec<signed char, 16> a, vec<signed char, 8> b, vec<int, 4> c) {
  const vec<unsigned, 4> x = *(const vec<unsigned, 4>*)&a;
  const vec<unsigned, 2> y = *(const vec<unsigned, 2>*)&b;
  asm volatile("mma.sync.aligned.m16n8k32.row.col.s32.s8.s8.s32 "
               "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
               : "+r"(c.s[0]), "+r"(c.s[1]), "+r"(c.s[2]), "+r"(c.s[3])
               : "r"(x.s[0]), "r"(x.s[1]), "r"(x.s[2]), "r"(x.s[3]), "r"(y.s[0]), "r"(y.s[1]));
  return c;
}
)";

/// Sixteen bytes from global to shared memory, or zeros if `is_inside` is false. They are there only once
/// the thread has waited.
inline constexpr std::string_view kAsyncCopies =
    R"(__device__ inline void kiln_copy_async(void* to, const void* from, bool is_inside) {
  asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;"
               :
               : "r"((unsigned)__cvta_generic_to_shared(to)), "l"(from), "r"(is_inside ? 16 : 0)
               : "memory");
}
template <int N>
struct lag {};
template <int N>
__device__ inline void kiln_await_copies(lag<N> groups) {
  asm volatile("cp.async.commit_group; cp.async.wait_group %0;" : : "n"(N) : "memory");
}
)";

}  // namespace kiln::cuda
