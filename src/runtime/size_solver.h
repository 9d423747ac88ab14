#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "runtime/held_state.h"
#include "runtime/program.h"

namespace kiln::runtime {

/// The values of a program's dims and sizes.
struct SizeTable {
  std::vector<int64_t> dims;
  std::vector<int64_t> sizes;
};

/// Reads the dims off the inputs and the state, works out every size, and checks the shapes against them. A
/// dim that none of them has starts at its least value. It remembers the shapes that it saw last, and once it
/// is warm it allocates nothing.
class SizeSolver {
 public:
  /// `program` must outlive it.
  explicit SizeSolver(const Program& program);

  /// If `state` is empty, each state is taken to have its first shape. The result lasts until the next call.
  const SizeTable& solve(std::span<const Array* const> inputs, std::span<const HeldState> state);

  /// The first shapes of the states, as the latest call without `state` worked them out.
  const std::vector<std::vector<int64_t>>& first_shapes() const { return first_shapes_; }

 private:
  struct Entry {
    /// Of all the shapes, end to end.
    std::vector<int64_t> extents;
    SizeTable table;
  };

  const Port& port(size_t position) const;
  bool is_fed(size_t position) const { return position < program_.inputs.size(); }
  void find_first_shapes();
  void fill(SizeTable& table);
  void read_dims(std::vector<int64_t>& values);
  void check_extents(size_t position, const SizeTable& table) const;

  const Program& program_;
  /// The most recent first.
  std::vector<Entry> entries_;
  const size_t most_entries_;
  std::vector<std::vector<int64_t>> first_shapes_;

  // The call in progress.
  /// Of the inputs, and then of the state.
  std::vector<std::span<const int64_t>> shapes_;
  /// For each dim, which of those it was read from.
  std::vector<std::optional<size_t>> sources_;
  Entry next_;
};

}  // namespace kiln::runtime
