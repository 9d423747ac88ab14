// Winograd's transforms: a thread for each tile and vector of channels. The output transform is guarded: a
// thread whose tile would be too inexact computes the direct convolution instead.
#include "support/containers.h"
#include "targets/gpu/rules.h"
#include "targets/gpu/rules/common.h"
#include "targets/transforms.h"

namespace kiln::gpu {

bool schedule_transform(Schedule& s, BlockRef block, const TargetInfo& target) {
  const auto stage = stage_of(s, block);
  if (!stage) return false;
  for (const BlockRef half : s.get_producers(block)) inline_padding(s, half);
  const auto tiles = tile_transform(s, block, lanes_for(DType::F32, target), Tail::Guard);
  if (tiles) bind_to_grid(s, *tiles, 64, target);
  return tiles.has_value();
}

bool schedule_guarded_transform(Schedule& s, BlockRef block, const TargetInfo& target) {
  const auto reader = fallback_reader_of(s, block);
  return reader && schedule_transform(s, *reader, target);
}

}  // namespace kiln::gpu
