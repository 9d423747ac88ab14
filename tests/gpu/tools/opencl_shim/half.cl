// cl_khr_fp16 for PoCL, which lacks it. Its compiler rounds each operation on _Float16 to 16 bits.

typedef half stored_half;
#define half _Float16
#define half2 emulated_half2
#define half4 emulated_half4
#define half8 emulated_half8
#define half16 emulated_half16

#define BUILTIN static inline __attribute__((overloadable))
#define FOR_EACH_WIDTH(X) X(2) X(4) X(8) X(16)
#define FOR_EACH_TYPE(X, N) \
  X(float, N) X(char, N) X(uchar, N) X(short, N) X(ushort, N) X(int, N) X(uint, N) X(long, N) X(ulong, N) \
  X(double, N)

#define VECTOR(N) typedef half emulated_half##N __attribute__((ext_vector_type(N)));
FOR_EACH_WIDTH(VECTOR)

// PoCL gives some of these names a meaning of its own.
#undef convert_half
#undef convert_half2
#undef convert_half4
#undef convert_half8
#undef convert_half16
#define convert_half(x) ((half)(x))
#define convert_half2(x) __builtin_convertvector((x), half2)
#define convert_half4(x) __builtin_convertvector((x), half4)
#define convert_half8(x) __builtin_convertvector((x), half8)
#define convert_half16(x) __builtin_convertvector((x), half16)

#undef as_half
#define as_half(x) __builtin_astype((x), half)

#define SCALAR_FROM_HALF(T, N) \
  BUILTIN T convert_##T(half x) { return (T)x; }
#define VECTOR_FROM_HALF(T, N) \
  BUILTIN T##N convert_##T##N(half##N x) { return __builtin_convertvector(x, T##N); }
#define CONVERSIONS(N) FOR_EACH_TYPE(VECTOR_FROM_HALF, N)
FOR_EACH_TYPE(SCALAR_FROM_HALF, 1)
FOR_EACH_WIDTH(CONVERSIONS)

// The product of two halves is exact in a float.
#define FMA(N)                                                                                   \
  BUILTIN half##N fma(half##N a, half##N b, half##N c) {                                         \
    return convert_half##N(fma(convert_float##N(a), convert_float##N(b), convert_float##N(c))); \
  }
FMA()
FOR_EACH_WIDTH(FMA)

#define SELECT(N) \
  BUILTIN half##N select(half##N no, half##N yes, short##N mask) { return mask ? yes : no; }
FOR_EACH_WIDTH(SELECT)

// The storage-only functions take pointers to the real half.
#define WIDENING(N, SPACE)                                                  \
  BUILTIN float##N vload_half##N(size_t i, const SPACE half* p) {           \
    return vload_half##N(i, (const SPACE stored_half*)p);                   \
  }                                                                         \
  BUILTIN void vstore_half##N(float##N x, size_t i, SPACE half* p) {        \
    vstore_half##N(x, i, (SPACE stored_half*)p);                            \
  }                                                                         \
  BUILTIN void vstore_half##N##_rte(float##N x, size_t i, SPACE half* p) {  \
    vstore_half##N##_rte(x, i, (SPACE stored_half*)p);                      \
  }
#define ACCESSES_IN(N, SPACE)                                               \
  WIDENING(N, SPACE)                                                        \
  BUILTIN half##N vload##N(size_t i, const SPACE half* p) {                 \
    return __builtin_astype(vload##N(i, (const SPACE ushort*)p), half##N);  \
  }                                                                         \
  BUILTIN void vstore##N(half##N x, size_t i, SPACE half* p) {              \
    vstore##N(__builtin_astype(x, ushort##N), i, (SPACE ushort*)p);         \
  }
#define ACCESSES(N) ACCESSES_IN(N, __global) ACCESSES_IN(N, __local) ACCESSES_IN(N, __private)
WIDENING(, __global)
WIDENING(, __local)
WIDENING(, __private)
FOR_EACH_WIDTH(ACCESSES)

#undef read_imageh
#undef write_imageh
#define read_imageh(...) convert_half4(read_imagef(__VA_ARGS__))
#define write_imageh(image, at, ...) write_imagef(image, at, convert_float4((half4)(__VA_ARGS__)))

#undef BUILTIN
#undef FOR_EACH_WIDTH
#undef FOR_EACH_TYPE
#undef VECTOR
#undef SCALAR_FROM_HALF
#undef VECTOR_FROM_HALF
#undef CONVERSIONS
#undef FMA
#undef SELECT
#undef WIDENING
#undef ACCESSES_IN
#undef ACCESSES
