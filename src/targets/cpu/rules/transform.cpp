// Winograd's transforms: a tile at a time, in vectors of channels. The output transform is guarded: a tile on
// which Winograd would be too inexact computes the direct convolution instead.
#include "targets/cpu/rules.h"
#include "targets/cpu/rules/common.h"
#include "targets/transforms.h"

namespace kiln::cpu {

bool schedule_transform(Schedule& s, BlockRef block, const TargetInfo& target) {
  const auto stage = stage_of(s, block);
  auto tiles = stage ? tile_transform(s, block, lanes_for(*stage, target), Tail::Peel) : std::nullopt;
  if (!tiles) return false;
  if (tiles->size() > 1) tiles->pop_back();
  parallelize(s, *tiles, work_of(*stage));
  return true;
}

bool schedule_guarded_transform(Schedule& s, BlockRef block, const TargetInfo& target) {
  const auto reader = fallback_reader_of(s, block);
  return reader && schedule_transform(s, *reader, target);
}

}  // namespace kiln::cpu
