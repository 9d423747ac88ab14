#include "launch_counter.h"

#include <algorithm>
#include <charconv>

#include "../failure.h"

namespace emu {

LaunchCounter::LaunchCounter(const Kernel& kernel, const Probe* probe, size_t blocks)
    : kernel_(kernel), path_(setting("KILN_EMU_COUNTS")) {
  const std::string limit = setting("KILN_EMU_BLOCKS");
  require(limit.empty() || !path_.empty(), CUDA_ERROR_INVALID_VALUE, "KILN_EMU_BLOCKS needs KILN_EMU_COUNTS");
  if (path_.empty()) return;
  if (probe == nullptr) {
    throw Failure{CUDA_ERROR_NOT_SUPPORTED, std::string("kernel '") + kernel.name +
                                                "' cannot be counted: compile it again with KILN_EMU_COUNTS "
                                                "set, and KILN_CACHE=off"};
  }
  if (limit.empty()) return;

  size_t wanted = 0;
  const auto [end, error] = std::from_chars(limit.data(), limit.data() + limit.size(), wanted);
  require(error == std::errc() && *end == '\0' && wanted > 0, CUDA_ERROR_INVALID_VALUE,
          "KILN_EMU_BLOCKS is a whole number from 1 on");
  if (wanted >= blocks) return;
  // The middle of each of so many equal parts of the grid.
  for (size_t i = 0; i < wanted; ++i) sample_.push_back((2 * i + 1) * blocks / (2 * wanted));
  runs_all_ = probe->writes_indices;
}

bool LaunchCounter::counts(size_t block) const {
  return !path_.empty() && (sample_.empty() || std::ranges::binary_search(sample_, block));
}

void LaunchCounter::add(const Counts& block) {
  const std::scoped_lock lock(mutex_);
  counts_.add(block);
}

void LaunchCounter::write(Index grid, Index block) const {
  if (!path_.empty()) append_json(path_, kernel_, grid, block, counts_);
}

}  // namespace emu
