#pragma once

#include <vector>

#include "measure/recorder.h"

namespace kiln::cli {

using measure::Event;
using measure::Recording;

/// Where a tensor lay in the arena, and from which launch to which.
struct Tenant {
  int64_t offset = 0;
  int64_t bytes = 0;
  size_t first = 0;
  size_t last = 0;
};

struct ArenaUse {
  int64_t bytes = 0;
  std::vector<Tenant> tenants;
  /// For each launch, the bytes that are in use.
  std::vector<int64_t> live_bytes;
  int64_t peak_live_bytes = 0;

  // Outside the arena.
  /// The intermediate tensors that get memory of their own, once the data has decided their sizes.
  int64_t data_sized_bytes = 0;
  size_t tensors_in_images = 0;
};

ArenaUse trace_arena(const runtime::Program& program, const Recording& run);

}  // namespace kiln::cli
