#pragma once

#include <string>
#include <vector>

#include "kiln/model.h"
#include "runtime/program.h"

namespace kiln::test {

using namespace runtime;

/// Writes a program by hand, over kernels that exist already.
struct ProgramWriter {
  ProgramWriter(const std::string& target, const Array& code) {
    program.target = target;
    program.code = code;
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

}  // namespace kiln::test
