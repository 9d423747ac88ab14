#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "kiln/model.h"
#include "runtime/program.h"

namespace kiln::runtime {

/// Points `inputs` at the feeds, in the program's order, and checks their names, types and ranks.
void match_feeds(const Program& program, const Feeds& feeds, std::span<const Array*> inputs);

/// The values of a program's dims and sizes.
struct SizeTable {
  std::vector<int64_t> dims;
  std::vector<int64_t> sizes;
};

/// Reads the dims off the inputs, works out every size, and checks the inputs' shapes against them.
/// A dim that no input has starts at its least value.
SizeTable solve_sizes(const Program& program, std::span<const Array* const> inputs);

/// The size tables of the input shapes that were seen last.
class SizeCache {
 public:
  /// The result lasts until the next call.
  const SizeTable& find_or_solve(const Program& program, std::span<const Array* const> inputs);

 private:
  static constexpr size_t kCapacity = 32;

  struct Entry {
    std::vector<std::vector<int64_t>> shapes;
    SizeTable table;
  };
  /// The most recent first.
  std::vector<Entry> entries_;
};

}  // namespace kiln::runtime
