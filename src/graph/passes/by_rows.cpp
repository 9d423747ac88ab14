#include "graph/passes/by_rows.h"

#include <cstring>

#include "arith/typical.h"
#include "compute/contraction.h"
#include "graph/passes/tape.h"
#include "lower/emulate_types.h"
#include "support/containers.h"
#include "support/integer.h"
#include "support/parallel.h"
#include "support/progress.h"

namespace kiln {
namespace {

constexpr int64_t kFewestPoints = 1 << 12;
/// A thread takes this many at once.
constexpr int64_t kRowsInTask = 1 << 12;

/// A stage's points as rows. A row has as many of the last axes as fit, and a piece of the one before them.
/// The loop over the pieces is the outermost, so what a transposition reads for one row is cached for the
/// next.
class Rows {
 public:
  Rows(const Stage& stage, const BufferMap<Array>& constants)
      : stage_(stage),
        constants_(constants),
        value_(with_types_emulated(stage.value())),
        outer_axes_(stage.all_axes()) {
    const auto last_extent = [&] { return outer_axes_.back().extent.as_int().value(); };
    for (bool fits = true; fits;) {
      fits = last_extent() * inner_points_ <= Tape::kLongestRow;
      if (fits) inner_points_ *= last_extent();
      row_axes_.insert(row_axes_.begin(), outer_axes_.back());
      outer_axes_.pop_back();
    }
    piece_ = Tape::kLongestRow / inner_points_;
    ends_ = static_shape(extents_of(concatenated({row_axes_.front()}, outer_axes_))).value();
  }

  int64_t count() const { return ceil_div(ends_[0], piece_) * checked_product(std::span(ends_).subspan(1)); }

  /// Stores the rows from `begin` up to `end`, or adds them to their sums.
  void write(const Array& output, int64_t begin, int64_t end) const {
    Tape tape(outer_axes_, row_axes_, constants_);
    const int64_t* const values = tape.add(value_).data();
    const Tape::Address address = tape.add_address(stage_.output(), vars_of(stage_.axes));
    std::vector<int64_t> counters = counters_at(begin);
    size_t first_moved = 0;
    for (int64_t row = begin; row < end; ++row, first_moved = advance(counters)) {
      const int64_t points = std::min(piece_, ends_[0] - counters[0]) * inner_points_;
      tape.run(counters, first_moved, points);
      with_bits_type(output.dtype(), [&, offsets = address.offsets->data(),
                                      sums = stage_.is_reduction()]<typename Bits>(Bits) {
        Bits* const elements = reinterpret_cast<Bits*>(output.data()) + *address.start;
        for (int64_t i = 0, count = points; i < count; ++i) {
          elements[offsets[i]] = Bits(sums ? wrapping_add(elements[offsets[i]], values[i]) : values[i]);
        }
      });
    }
  }

 private:
  std::vector<int64_t> counters_at(int64_t row) const {
    std::vector<int64_t> counters(ends_.size());
    for (size_t i = ends_.size(); i-- > 1; row /= ends_[i]) counters[i] = row % ends_[i];
    counters[0] = row * piece_;
    return counters;
  }

  /// Moves on by a row, and returns the outermost loop that has moved.
  size_t advance(std::vector<int64_t>& counters) const {
    for (size_t i = counters.size(); i-- > 1; counters[i] = 0) {
      if (++counters[i] < ends_[i]) return i;
    }
    counters[0] += piece_;
    return 0;
  }

  const Stage& stage_;
  const BufferMap<Array>& constants_;
  const Expr value_;
  std::vector<Axis> outer_axes_;
  std::vector<Axis> row_axes_;
  /// The points of the axes that a row has whole.
  int64_t inner_points_ = 1;
  int64_t piece_ = 1;
  /// The extent of each loop, outermost first.
  std::vector<int64_t> ends_;
};

}  // namespace

std::optional<Array> evaluate_by_rows(const Stage& stage, const BufferMap<Array>& constants) {
  const DType dtype = stage.output().dtype();
  const bool sums =
      stage.is_reduction() && stage.reduction().reducer->simple_op() == Op::Add && dtype == DType::I32;
  if ((!stage.is_map() && !sums) || typical_count(stage.all_axes()) < kFewestPoints) return std::nullopt;

  const Rows rows(stage, constants);
  Array output(dtype, static_shape(stage.output().shape()).value());
  const auto write = [&](size_t task) {
    check_in();
    const int64_t begin = static_cast<int64_t>(task) * kRowsInTask;
    rows.write(output, begin, std::min(begin + kRowsInTask, rows.count()));
  };
  const size_t tasks = ceil_div(rows.count(), kRowsInTask);
  if (sums) {
    std::memset(output.data(), 0, output.byte_size());
    for (size_t task = 0; task < tasks; ++task) write(task);
  } else {
    run_in_parallel(tasks, write);
  }
  return output;
}

}  // namespace kiln
