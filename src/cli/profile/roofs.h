#pragma once

#include <map>
#include <string>
#include <vector>
#include "kiln/compile.h"

namespace kiln::cli {

/// The best rates that Kiln's own kernels reach on a device. They are measured, and are not its maker's
/// peaks.
struct Roofs {
  /// Of a matrix product.
  double flops_per_second = 0;
  /// The same for int8 and bfloat16, where the model multiplies those.
  std::map<std::string, double> narrow_flops_per_second;
  /// Of summing an array, at the fastest size that could hold the model's data, or else at the largest.
  double memory_bytes_per_second = 0;
  int64_t memory_test_bytes = 0;
  /// The same at any size.
  double cache_bytes_per_second = 0;

  /// The least time that they allow for this work, if its data comes from memory.
  double seconds_for(const LaunchCost& cost, const std::string& factor_type) const;
};

/// Compiles and times small programs, for the target, the precision and the threads of `options`.
Roofs measure_roofs(const CompileOptions& options, int64_t model_bytes,
                    const std::vector<std::string>& factor_types);

}  // namespace kiln::cli
