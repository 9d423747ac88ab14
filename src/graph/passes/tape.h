#pragma once

#include <array>
#include <deque>

#include "arith/analyzer.h"
#include "graph/graph.h"

namespace kiln {

/// Calls `use` with a value of the integer type that has the bits of `dtype`.
void with_bits_type(DType dtype, const auto& use) {
  switch (size_of(dtype)) {
    case 1: return is_signed(dtype) ? use(int8_t{}) : use(uint8_t{});
    case 2: return is_signed(dtype) ? use(int16_t{}) : use(uint16_t{});
    case 4: return is_signed(dtype) ? use(int32_t{}) : use(uint32_t{});
    default: return use(int64_t{});
  }
}

/// The nodes of expressions in an order that can run, each with its values for a whole row of points. A node
/// is computed again only when a loop that it depends on has moved.
class Tape {
 public:
  static constexpr int64_t kLongestRow = 512;
  /// Each item is an integer's value, or the bits of a float.
  using Row = std::array<int64_t, kLongestRow>;

  /// A position in memory, as the sum of what differs within a row and what does not.
  struct Address {
    const Row* offsets = nullptr;
    const int64_t* start = nullptr;
  };

  /// A row has some values of the first of `row_axes`, each with all those of the others. The loops are, from
  /// the outermost, one over the pieces of that axis, and then `outer_axes`.
  Tape(std::vector<Axis> outer_axes, std::vector<Axis> row_axes, const BufferMap<Array>& constants);

  const Row& add(const Expr& expr);
  Address add_address(const Buffer& buffer, const Indices& indices);

  /// Computes `count` points. `counters` has one for each loop, of which the first is where the piece begins.
  /// Those before `first_moved` are as in the last run.
  void run(std::span<const int64_t> counters, size_t first_moved, int64_t count);

 private:
  struct Step {
    Expr expr;
    /// The innermost loop that it depends on.
    size_t loop = 0;
    /// Whether it varies along a row. If not, its one value is copied along the row only if `is_spread`.
    bool varies = false;
    bool is_spread = false;
    std::vector<const Row*> operands;
    const Array* source = nullptr;
    Address address;
    Row values{};
  };

  Step& step_for(const Expr& expr);
  void count_along(Step& step, std::span<const int64_t> counters, int64_t count) const;
  static void compute(Step& step, int64_t count);
  static void load(Step& step, int64_t count);

  const std::vector<Axis> outer_axes_;
  const std::vector<Axis> row_axes_;
  Analyzer analyzer_;
  const BufferMap<Array>& constants_;
  std::deque<Step> steps_;
  ExprMap<Step*> known_;
};

}  // namespace kiln
