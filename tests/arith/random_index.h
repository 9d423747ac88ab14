#pragma once

#include "arith/analyzer.h"
#include "arith/bounds.h"
#include "tests/ir/fuzzing.h"

namespace kiln::test {

/// A place in a program: a symbolic dimension, three nested loops and perhaps some guards, few enough
/// that every point can be visited.
class IndexSpace {
 public:
  explicit IndexSpace(Random& random);

  /// Outermost first.
  const std::vector<Sweep>& loops() const { return loops_; }
  Analyzer analyzer() const;

  Expr random_index(int depth);
  Expr random_condition(int depth);

  /// Visits each point where the guards hold. During a visit, `value_of` evaluates at that point.
  void for_each_point(const std::function<void()>& visit);
  int64_t value_of(const Expr& expr) const;

  /// The loops, the guards and the current point.
  std::string description() const;

 private:
  Expr random_sum();
  Expr random_divisor();
  void visit_from(size_t depth, const std::function<void()>& visit);

  Random& random_;
  Expr size_;
  std::vector<Sweep> loops_;
  std::vector<Expr> guards_;
  std::vector<Expr> vars_;
  std::vector<int64_t> point_;
};

}  // namespace kiln::test
