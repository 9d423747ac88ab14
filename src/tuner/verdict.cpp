#include "tuner/verdict.h"

#include <algorithm>
#include <cmath>

#include "support/error.h"

namespace kiln::tuner {

double median(std::vector<double> values) {
  KILN_ASSERT(!values.empty());
  std::ranges::sort(values);
  return (values[values.size() / 2] + values[(values.size() - 1) / 2]) / 2;
}

Verdict::Verdict(const std::vector<double>& before, const std::vector<double>& after)
    : turns_(static_cast<int>(before.size())) {
  KILN_ASSERT(before.size() == after.size());
  std::vector<double> ratios;
  for (size_t turn = 0; turn < before.size(); ++turn) {
    // No cost at all means that the work was not reached, which says nothing.
    const double ratio =
        ratios.emplace_back(before[turn] > 0 && after[turn] > 0 ? before[turn] / after[turn] : 1);
    if (ratio > 1) ++wins_;
    if (ratio < 1) ++losses_;
  }
  speedup_ = median(ratios);
}

/// A sign test, which assumes nothing of the noise: two standard deviations more than a fair coin would win.
/// That is 10 turns of 12, or 21 of 30, and chance does it one time in fifty.
bool Verdict::is_clear(int turns) const { return turns >= turns_ / 2.0 + std::sqrt(turns_); }

}  // namespace kiln::tuner
