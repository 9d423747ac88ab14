#pragma once

#include <optional>
#include <string>

#include "ir/stmt.h"

namespace kiln {

struct Fault {
  /// Empty for a fault of the function as a whole.
  Stmt stmt;
  std::string reason;

  /// The statement's first line, and the reason.
  std::string message() const;
};

/// The first statement that is not well formed: one that uses a variable out of scope or a buffer that is not
/// live, writes an input, or has parts of the wrong type, rank or number of lanes.
std::optional<Fault> find_fault(const Function& function);

struct GpuLimits {
  int64_t max_threads = 1024;
  int64_t shared_bytes = 48 << 10;
  /// 1 where threads cannot read each other's registers.
  int64_t warp_size = 32;
  bool has_async_copies = true;
  bool has_half_arithmetic = false;
  /// Whether shared arrays that a barrier parts can have the same memory.
  bool overlays_shared = true;
};

/// The same, and what a GPU asks of a kernel besides.
std::optional<Fault> find_gpu_fault(const Function& function, const GpuLimits& limits);

}  // namespace kiln
