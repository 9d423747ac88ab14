#pragma once

#include <algorithm>
#include <string>
#include <vector>

#include "kiln/model.h"
#include "runtime/program.h"
#include "support/mapped_file.h"
#include "tests/support/helpers.h"

namespace kiln::test {

using namespace runtime;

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
struct Assembler {
  Assembler() {
    program.target = "cpu";
    program.code = map_file(KILN_TEST_KERNELS);
    constant(0);  // What a size left at its default means.
  }

  SizeId constant(int64_t value) { return push(program.sizes, {.value = value}); }
  SizeId apply(Size::Kind kind, SizeId left, SizeId right) {
    return push(program.sizes, {kind, 0, left, right});
  }
  SizeId times(SizeId size, int64_t factor) { return apply(Size::Kind::Mul, size, constant(factor)); }

  SizeId dim(const std::string& name, int64_t min, int64_t max) {
    return push(program.sizes, {Size::Kind::Dim, push(program.dims, {name, min, max})});
  }
  uint32_t index_of(SizeId dim) const { return static_cast<uint32_t>(program.sizes[dim].value); }

  SlotId input(const std::string& name, const std::vector<SizeId>& shape, DType dtype = DType::F32) {
    return push(program.slots, {Slot::Kind::Input, push(program.inputs, {name, dtype, shape})});
  }
  SlotId output(const std::string& name, const std::vector<SizeId>& shape, DType dtype = DType::F32) {
    return push(program.slots, {Slot::Kind::Output, push(program.outputs, {name, dtype, shape})});
  }
  SlotId slot(Slot::Kind kind, SizeId offset = 0) {
    return push(program.slots, {.kind = kind, .offset = offset});
  }

  Launch& launch(const std::string& kernel, const std::vector<SlotId>& buffers,
                 const std::vector<SizeId>& dims = {}) {
    emit(Launch{.kernel = push(program.kernels, {kernel, {"by_hand"}}), .buffers = buffers, .dims = dims});
    return std::get<Launch>(program.instructions.back());
  }
  void emit(const Instruction& instruction) { program.instructions.push_back(instruction); }

  Model model(int threads = 1) const { return {program, threads}; }

  template <typename T>
  static uint32_t push(std::vector<T>& list, T item) {
    list.push_back(std::move(item));
    return static_cast<uint32_t>(list.size() - 1);
  }

  Program program;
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
