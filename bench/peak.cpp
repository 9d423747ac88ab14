// The most arithmetic that a core can do: independent multiply-adds on registers. peak.py builds it.
#include <cstdint>

using Vector = float __attribute__((vector_size(VECTOR_BYTES)));

/// Some registers are left for the factors.
constexpr int kChains = VECTOR_REGISTERS - 4;

/// Returns the operations done. `one` and `sink` keep the compiler from working out the answer.
extern "C" __attribute__((min_vector_width(8 * VECTOR_BYTES))) int64_t multiply_add(int64_t steps, float one,
                                                                                    float* sink) {
  Vector sums[kChains];
  for (int i = 0; i < kChains; ++i) sums[i] = Vector{} + one * i;
  for (int64_t step = 0; step < steps; ++step) {
#pragma unroll
    for (Vector& sum : sums) sum = sum * (one / 2) + one;
  }
  for (const Vector& sum : sums) {
    for (unsigned lane = 0; lane < sizeof(Vector) / sizeof(float); ++lane) *sink += sum[lane];
  }
  return 2 * steps * kChains * (sizeof(Vector) / sizeof(float));
}

/// The most that a core can read: several long streams at once. Returns their sum.
extern "C" __attribute__((min_vector_width(8 * VECTOR_BYTES))) float read_all(const Vector* data,
                                                                              int64_t bytes,
                                                                              int64_t streams) {
  constexpr int64_t kLine = 64 / sizeof(Vector);
  const int64_t length = bytes / 64 / streams * kLine;
  Vector sums[4] = {};
  for (int64_t i = 0; i < length; i += kLine) {
    for (int64_t first = 0; first < streams; first += 4) {
#pragma unroll
      for (int64_t k = 0; k < 4 * kLine; ++k)
        sums[k % 4] += data[(first + k / kLine) * length + i + k % kLine];
    }
  }
  const Vector all = sums[0] + sums[1] + sums[2] + sums[3];
  float total = 0;
  for (unsigned lane = 0; lane < sizeof(Vector) / sizeof(float); ++lane) total += all[lane];
  return total;
}
