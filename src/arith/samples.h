#pragma once

#include <array>
#include <bitset>
#include <vector>

#include "arith/linear.h"
#include "arith/range.h"
#include "ir/traverse.h"

namespace kiln {

/// A few points at which all that an analyzer knows holds.
///
/// Most of what a simplifier asks is false, and a search for a proof of it runs to the end of its budget.
/// One point at which the claim fails settles it at once. Samples only ever answer "no proof", which is safe.
class Samples {
 public:
  /// `facts` are not negative, and the atoms keep to `ranges`.
  Samples(const std::vector<Linear>& facts, ExprMap<Range> ranges);

  /// Whether the value is negative at one of the points.
  bool is_ever_negative(const Linear& value);

 private:
  static constexpr size_t kCount = 32;
  using Values = std::array<int64_t, kCount>;

  /// `slope * var + rest` is not negative, and the variables of the rest are drawn before this one.
  struct Bound {
    int64_t slope;
    Linear rest;
  };

  void note_bound(const Linear& fact);
  Values evaluate(const Linear& sum);
  const Values& evaluate(const Expr& expr);
  Values evaluate_operation(const Expr& expr);
  Values draw(const Expr& var);
  int64_t draw_between(int64_t least, int64_t most, bool is_dimension);

  ExprMap<Range> ranges_;
  ExprMap<std::vector<Bound>> bounds_;
  ExprMap<Values> values_;
  /// Those that meet every fact.
  std::bitset<kCount> valid_;
  uint64_t random_state_ = 0;
};

}  // namespace kiln
