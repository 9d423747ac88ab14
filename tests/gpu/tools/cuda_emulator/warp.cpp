// The warp's instructions, lane for lane as the PTX manual lays out their fragments.
#include "warp.h"

#include <array>
#include <bit>

#include "failure.h"

namespace emu {
namespace {

using Lanes = std::span<void* const>;

/// Every fragment gives a row or a column to each group of four lanes, and two neighbours in it to each lane.
int group_of(int lane) { return lane / 4; }
int place_of(int lane, int element) { return lane % 4 * 2 + element % 2; }

/// shfl.sync.idx: the source is taken modulo the warp's size.
void shuffle(Lanes lanes) {
  for (void* const lane : lanes) {
    auto& operands = *static_cast<Shuffle*>(lane);
    const size_t source = static_cast<unsigned>(operands.source) % kWarpSize;
    require(source < lanes.size(), CUDA_ERROR_LAUNCH_FAILED, "a shuffle reads a lane that does not exist");
    operands.result = static_cast<Shuffle*>(lanes[source])->value;
  }
}

/// ldmatrix.m8n8.x4: lanes 8m to 8m + 7 name the rows of matrix m, which goes to register m of every lane.
void load_matrix(Lanes lanes, bool is_transposed, std::span<const char> shared) {
  const _Float16* rows[kWarpSize];
  for (int lane = 0; lane < kWarpSize; ++lane) {
    rows[lane] = static_cast<const _Float16*>(static_cast<LoadMatrix*>(lanes[lane])->row);
    require(holds_chunk(shared, rows[lane]), CUDA_ERROR_ILLEGAL_ADDRESS, "a matrix is outside shared memory");
    require(is_chunk_aligned(rows[lane]), CUDA_ERROR_MISALIGNED_ADDRESS, "a matrix's row is misaligned");
  }
  for (int lane = 0; lane < kWarpSize; ++lane) {
    for (int i = 0; i < 8; ++i) {
      const int first_row = i / 2 * 8;
      static_cast<LoadMatrix*>(lanes[lane])->result[i] =
          is_transposed ? rows[first_row + place_of(lane, i)][group_of(lane)]
                        : rows[first_row + group_of(lane)][place_of(lane, i)];
    }
  }
}

struct Bfloat {
  explicit operator float() const { return std::bit_cast<float>(uint32_t{bits} << 16); }
  uint16_t bits;
};

/// mma.m16n8k16 of 16-bit floats and m16n8k32 of bytes, row.col. A register holds neighbouring steps. The
/// manual leaves the order and the rounding of the sums open.
template <typename Left, typename Right, typename Sum>
void multiply(Lanes lanes) {
  constexpr int kInWord = 4 / sizeof(Left);
  constexpr int kDepth = 8 * kInWord;
  Sum a[16][kDepth];
  Sum b[kDepth][8];
  Sum c[16][8];
  for (int lane = 0; lane < kWarpSize; ++lane) {
    const auto& operands = *static_cast<Mma*>(lanes[lane]);
    const auto left = std::bit_cast<std::array<Left, 4 * kInWord>>(operands.a);
    const auto right = std::bit_cast<std::array<Right, 2 * kInWord>>(operands.b);
    const int group = group_of(lane);
    const auto step = [&](int half, int i) { return half * kDepth / 2 + lane % 4 * kInWord + i % kInWord; };
    for (int i = 0; i < 4 * kInWord; ++i) {
      a[group + i / kInWord % 2 * 8][step(i / kInWord / 2, i)] = static_cast<Sum>(left[i]);
    }
    for (int i = 0; i < 2 * kInWord; ++i) b[step(i / kInWord, i)][group] = static_cast<Sum>(right[i]);
    for (int i = 0; i < 4; ++i) c[group + i / 2 * 8][place_of(lane, i)] = std::bit_cast<Sum>(operands.c[i]);
  }
  for (int k = 0; k < kDepth; ++k) {
    for (int row = 0; row < 16; ++row) {
      for (int column = 0; column < 8; ++column) c[row][column] += a[row][k] * b[k][column];
    }
  }
  for (int lane = 0; lane < kWarpSize; ++lane) {
    auto& operands = *static_cast<Mma*>(lanes[lane]);
    for (int i = 0; i < 4; ++i) {
      operands.c[i] = std::bit_cast<unsigned>(c[group_of(lane) + i / 2 * 8][place_of(lane, i)]);
    }
  }
}

void multiply(Lanes lanes) {
  switch (static_cast<Mma*>(lanes[0])->factors) {
    case Mma::Factors::Half: multiply<_Float16, _Float16, float>(lanes); break;
    case Mma::Factors::Bfloat: multiply<Bfloat, Bfloat, float>(lanes); break;
    case Mma::Factors::Unsigned: multiply<uint8_t, int8_t, uint32_t>(lanes); break;
    case Mma::Factors::Signed: multiply<int8_t, int8_t, uint32_t>(lanes); break;
  }
}

}  // namespace

void perform(Collective collective, Lanes lanes, std::span<const char> shared) {
  if (collective == Collective::Shuffle) {
    shuffle(lanes);
    return;
  }
  require(lanes.size() == kWarpSize, CUDA_ERROR_ILLEGAL_INSTRUCTION,
          "a matrix instruction needs a whole warp");
  if (collective == Collective::Mma) {
    multiply(lanes);
  } else {
    load_matrix(lanes, collective == Collective::LoadMatrixTransposed, shared);
  }
}

}  // namespace emu
