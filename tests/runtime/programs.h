#pragma once

#include <algorithm>
#include <string>
#include <vector>

#include "support/mapped_file.h"
#include "tests/runtime/program_writer.h"
#include "tests/support/helpers.h"

namespace kiln::test {

template <typename T>
Array array_of(DType dtype, const std::vector<T>& values) {
  Array array(dtype, {std::ssize(values)});
  std::ranges::copy(values, array.values<T>().begin());
  return array;
}
inline Array floats(const std::vector<float>& values) { return array_of(DType::F32, values); }

template <typename T = float>
std::vector<T> values_of(const Array& array) {
  return {array.values<T>().begin(), array.values<T>().end()};
}

/// Assembles a program over the kernels of kernels/kernels.cpp.
struct Assembler : ProgramWriter {
  Assembler() : ProgramWriter("cpu", map_file(KILN_TEST_KERNELS)) {}
};

/// sum = (a + b) + b over [n], through the arena.
inline Assembler two_additions(int64_t most = 1 << 20) {
  Assembler as;
  const SizeId n = as.dim("n", 0, most);
  const SlotId a = as.input("a", {n});
  const SlotId b = as.input("b", {n});
  const SlotId partial = as.slot(Slot::Kind::Arena);
  as.program.arena_bytes = as.times(n, 4);
  as.launch("add", {a, b, partial}, {n}).nodes = {"first"};
  as.launch("add", {partial, b, as.output("sum", {n})}, {n}).nodes = {"second", "third"};
  return as;
}

/// y = x + x, and the cache "past" gains as many rows, which nothing reads.
inline Assembler growing_cache() {
  Assembler as;
  const SizeId n = as.dim("n", 0, 1 << 20);
  const SizeId past = as.dim("past", 0, 1 << 30);
  const SizeId total = as.apply(Size::Kind::Add, past, n);
  as.program.states.push_back({.input = {"past", DType::F32, {past}},
                               .output = "present",
                               .first_shape = {as.constant(0)},
                               .axis = 0,
                               .grows = true});
  as.emit(Update{.shape = {total}, .first_row = past, .end_row = total});
  const SlotId x = as.input("x", {n});
  as.launch("add", {x, x, as.output("y", {n})}, {n});
  return as;
}

/// y = x + [30, 40], which is the second half of the weights.
inline Assembler add_weights() {
  Assembler as;
  const SizeId two = as.constant(2);
  const Array weights = floats({10, 20, 30, 40});
  as.program.weights = Array::view(DType::U8, {16}, weights.data(), std::make_shared<Array>(weights));
  as.launch("add", {as.input("x", {two}), as.slot(Slot::Kind::Weight, as.constant(8)), as.output("y", {two})},
            {two});
  return as;
}

}  // namespace kiln::test
