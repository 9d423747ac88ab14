// The warp's instructions, lane for lane as the PTX manual lays out their fragments.
#include "warp.h"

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

/// mma.m16n8k16.row.col.f32.f16.f16.f32. The manual leaves the order and the rounding of the sums open.
void multiply(Lanes lanes) {
  float a[16][16];
  float b[16][8];
  float c[16][8];
  for (int lane = 0; lane < kWarpSize; ++lane) {
    const auto& operands = *static_cast<Mma*>(lanes[lane]);
    const int group = group_of(lane);
    for (int i = 0; i < 8; ++i) a[group + i / 2 % 2 * 8][place_of(lane, i) + i / 4 * 8] = operands.a[i];
    for (int i = 0; i < 4; ++i) b[place_of(lane, i) + i / 2 * 8][group] = operands.b[i];
    for (int i = 0; i < 4; ++i) c[group + i / 2 * 8][place_of(lane, i)] = operands.c[i];
  }
  for (int k = 0; k < 16; ++k) {
    for (int row = 0; row < 16; ++row) {
      for (int column = 0; column < 8; ++column) c[row][column] += a[row][k] * b[k][column];
    }
  }
  for (int lane = 0; lane < kWarpSize; ++lane) {
    auto& operands = *static_cast<Mma*>(lanes[lane]);
    for (int i = 0; i < 4; ++i) operands.c[i] = c[group_of(lane) + i / 2 * 8][place_of(lane, i)];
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
