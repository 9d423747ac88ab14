#pragma once

#include "kiln/target.h"

namespace kiln {

/// The part of attention that one group of GPU threads holds at a time. `attend_in_tiles` chooses it, and the
/// schedule rule reconstructs it. A "stage" here is a slot of the software pipeline, and not a stage of the
/// graph.
struct AttentionTile {
  static constexpr int64_t kMostThreads = 128;
  /// The rows that a warp takes on tensor cores. Only decoding has fewer.
  static constexpr int64_t kRowsOfWarp = 16;

  int64_t rows = 0;
  int64_t keys = 0;
  // The bytes of one query, one key and one value.
  int64_t query_bytes = 0;
  int64_t key_bytes = 0;
  int64_t value_bytes = 0;
  bool has_weights_in_registers = false;

  /// How many blocks of keys and values it would best hold.
  int64_t best_stages(const TargetInfo& target) const;
  /// How many of those fit shared memory, which may be none.
  int64_t stages(const TargetInfo& target) const;
};

}  // namespace kiln
