#pragma once

#include <vector>

#include "ir/stmt.h"
#include "kiln/array.h"
#include "tests/ir/fuzzing.h"

namespace kiln::test {

/// An array's elements in row-major order.
std::vector<double> numbers_in(const Array& array);
Array array_of(DType dtype, std::vector<int64_t> shape, const std::vector<double>& numbers);

/// Throws unless the function is well formed, and its text parses back to the same text.
void check_well_formed(const Function& function);

/// What a function gives on random small integers, to hold its rewrites to. The checks throw.
class Oracle {
 public:
  /// Each symbolic dimension gets a size of at most `min + 6`.
  Oracle(const Function& original, Random& random);

  const std::vector<Array>& inputs() const { return inputs_; }

  /// The rewrite is well formed, and gives the same in the strict interpreter.
  void check(const Function& rewrite) const;
  void check(const std::vector<Array>& outputs) const;

 private:
  ExprMap<int64_t> dims_;
  std::vector<Array> inputs_;
  std::vector<Array> expected_;
};

}  // namespace kiln::test
