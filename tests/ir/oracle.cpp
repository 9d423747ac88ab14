#include "tests/ir/oracle.h"

#include <cmath>

#include "ir/interpreter.h"
#include "ir/parser.h"
#include "ir/printer.h"
#include "ir/traverse.h"
#include "ir/verifier.h"
#include "support/containers.h"
#include "support/error.h"

namespace kiln::test {

std::vector<double> numbers_in(const Array& array) {
  std::vector<double> numbers;
  for (int64_t i = 0; i < array.size(); ++i) {
    const Scalar value = read_scalar(array.dtype(), array.data() + i * size_of(array.dtype()));
    numbers.push_back(convert(value, array.dtype(), DType::F64).real());
  }
  return numbers;
}

Array array_of(DType dtype, std::vector<int64_t> shape, const std::vector<double>& numbers) {
  Array array(dtype, std::move(shape));
  for (int64_t i = 0; i < array.size(); ++i) {
    write_scalar(dtype, array.data() + i * size_of(dtype), constant(dtype, numbers.at(i))->value());
  }
  return array;
}

void check_well_formed(const Function& function) {
  if (const auto fault = find_fault(function)) fail("the verifier objects to {}", fault->message());
  const std::string text = to_string(function);
  const std::string again = to_string(parse_function(text));
  if (again != text) fail("the text parses back as\n{}", again);
}

Oracle::Oracle(const Function& original, Random& random) {
  Substitution sizes;
  for (const Expr& size : dims_of(original)) {
    const Variable& range = size->variable();
    dims_[size] = random.between(range.min, std::min(range.max, range.min + 6));
    sizes[size] = dims_[size];
  }
  for (const Buffer& input : original.inputs) {
    const Shape shape = substitute(input.shape(), sizes);
    std::vector<double> numbers(element_count(shape).as_int().value());
    for (double& number : numbers) number = static_cast<double>(random.between(-4, 4));
    inputs_.push_back(array_of(input.dtype(), static_shape(shape).value(), numbers));
  }
  expected_ = interpret(original, inputs_, Checks::Strict, dims_);
}

void Oracle::check(const Function& rewrite) const {
  check_well_formed(rewrite);
  std::vector<Array> inputs = inputs_;
  for (size_t i = 0; i < inputs.size(); ++i) {
    const Array& given = inputs_[i];
    if (rewrite.inputs[i].rank() == 1) inputs[i] = Array::view(given.dtype(), {given.size()}, given.data());
  }
  check(interpret(rewrite, inputs, Checks::Strict, dims_));
}

void Oracle::check(const std::vector<Array>& outputs) const {
  for (size_t i = 0; i < expected_.size(); ++i) {
    const std::vector<double> got = numbers_in(outputs.at(i));
    const std::vector<double> wanted = numbers_in(expected_[i]);
    if (got.size() != wanted.size()) fail("output {} has {} elements, not {}", i, got.size(), wanted.size());
    for (size_t at = 0; at < got.size(); ++at) {
      if (got[at] == wanted[at] || (std::isnan(got[at]) && std::isnan(wanted[at]))) continue;
      const auto sizes = map(
          dims_, [](const auto& size) { return fmt::format(", {} = {}", name_of(size.first), size.second); });
      fail("element {} of output {} is {}, not {}{}", at, i, got[at], wanted[at], fmt::join(sizes, ""));
    }
  }
}

}  // namespace kiln::test
