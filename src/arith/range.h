#pragma once

#include <algorithm>
#include <cstdint>
#include <limits>

namespace kiln {

/// An interval of integers, ends included. The ends saturate, and a saturated end means "unbounded".
struct Range {
  static constexpr int64_t kInfinite = std::numeric_limits<int64_t>::max();

  int64_t min = -kInfinite;
  int64_t max = kInfinite;

  static Range of(__int128 min, __int128 max) {
    // An end that overflows inwards would claim too much, so it gives up both.
    if (min >= kInfinite || max <= -kInfinite) return {};
    return {static_cast<int64_t>(std::max<__int128>(min, -kInfinite)),
            static_cast<int64_t>(std::min<__int128>(max, kInfinite))};
  }
  static Range point(int64_t value) { return of(value, value); }

  bool has_min() const { return min > -kInfinite; }
  bool has_max() const { return max < kInfinite; }
  bool is_finite() const { return has_min() && has_max(); }
  bool is_point() const { return min == max && is_finite(); }

  friend Range operator+(Range a, Range b) {
    return of(a.has_min() && b.has_min() ? __int128{a.min} + b.min : -kInfinite,
              a.has_max() && b.has_max() ? __int128{a.max} + b.max : kInfinite);
  }

  friend Range operator*(Range a, Range b) {
    const auto [min, max] = std::minmax(
        {__int128{a.min} * b.min, __int128{a.min} * b.max, __int128{a.max} * b.min, __int128{a.max} * b.max});
    return of(min, max);
  }

  friend Range intersect(Range a, Range b) { return {std::max(a.min, b.min), std::min(a.max, b.max)}; }
  friend Range hull(Range a, Range b) { return {std::min(a.min, b.min), std::max(a.max, b.max)}; }
};

}  // namespace kiln
