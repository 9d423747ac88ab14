#pragma once

#include <vector>

namespace kiln::tuner {

double median(std::vector<double> values);

/// Two entrants' costs, compared in the turns that they took side by side.
class Verdict {
 public:
  Verdict(const std::vector<double>& before, const std::vector<double>& after);

  /// The median, over the turns, of `before` over `after`.
  double speedup() const { return speedup_; }

  // Whether `after` is faster, or slower, by more than the noise.
  bool is_faster() const { return is_clear(wins_); }
  bool is_slower() const { return is_clear(losses_); }

 private:
  bool is_clear(int turns) const;

  double speedup_ = 1;
  int wins_ = 0;
  int losses_ = 0;
  int turns_ = 0;
};

}  // namespace kiln::tuner
