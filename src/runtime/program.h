#pragma once

#include <cstdint>
#include <string>
#include <variant>
#include <vector>

#include "kiln/array.h"

namespace kiln::runtime {

/// A position in `Program::sizes`.
using SizeId = uint32_t;
/// A position in `Program::slots`.
using SlotId = uint32_t;

/// One step of the arithmetic that turns symbolic dimensions into shapes and offsets.
struct Size {
  /// Division floors, with x / 0 = 0 and x % 0 = x. Comparisons give 0 or 1.
  enum class Kind : uint8_t { Constant, Dim, Add, Sub, Mul, Div, Mod, Min, Max, Less, Equal };

  Kind kind = Kind::Constant;
  /// A constant's value, or a position in `Program::dims`.
  int64_t value = 0;
  /// Earlier sizes.
  SizeId left = 0;
  SizeId right = 0;
};

/// Takes its value from the first input that has it as an extent, or from a ReadSize or a Loop.
struct Dim {
  std::string name;
  int64_t min = 0;
  int64_t max = 0;
};

struct Port {
  std::string name;
  DType dtype = DType::F32;
  std::vector<SizeId> shape;
};

/// Where a tensor lives while the program runs.
struct Slot {
  enum class Kind : uint8_t { Input, Output, Weight, Arena, Allocated };

  Kind kind = Kind::Arena;
  /// Input and Output: a position in the program's list.
  uint32_t port = 0;
  /// Weight and Arena: in bytes.
  SizeId offset = 0;
};

struct Kernel {
  /// The name of its KernelEntry in the code.
  std::string symbol;
  /// The schedule rules that shaped it.
  std::vector<std::string> rules;
};

/// Stops the run with `message` unless the condition is non-zero.
struct Check {
  SizeId condition = 0;
  std::string message;
};

struct Launch {
  uint32_t kernel = 0;
  std::vector<SlotId> buffers;
  std::vector<SizeId> dims;
  SizeId scratch_bytes = 0;
  SizeId worker_scratch_bytes = 0;

  // For reports.
  std::vector<std::string> nodes;
  SizeId flops = 0;
  SizeId bytes_moved = 0;
};

/// Skips the next `length` instructions if the condition is zero.
struct Branch {
  SizeId condition = 0;
  uint32_t length = 0;
};

/// Repeats the next `length` instructions while the condition is non-zero, counting from 0 in the dim
/// `counter`.
struct Loop {
  SizeId condition = 0;
  uint32_t counter = 0;
  uint32_t length = 0;
};

/// Sets a dim from the int64 that a kernel has left in a slot.
struct ReadSize {
  SlotId slot = 0;
  uint32_t dim = 0;
};

/// Gives memory to an Allocated or Output slot whose size was not known when the run began.
struct Allocate {
  SlotId slot = 0;
  SizeId bytes = 0;
};

using Instruction = std::variant<Check, Launch, Branch, Loop, ReadSize, Allocate>;

/// A compiled model: what a .kiln file holds.
struct Program {
  /// The target string, such as "cpu:arch=x86-64-v3".
  std::string target;
  /// What the code needs of the CPU, by LLVM's names: see cpu/features.h.
  std::vector<std::string> cpu_features;

  std::vector<Dim> dims;
  std::vector<Size> sizes;
  std::vector<Port> inputs;
  std::vector<Port> outputs;
  std::vector<Slot> slots;
  std::vector<Kernel> kernels;
  std::vector<Instruction> instructions;
  SizeId arena_bytes = 0;

  /// Bytes: a shared object that exports the kernels. Empty if there are none.
  Array code;
  /// Bytes, aligned to 64.
  Array weights;
};

}  // namespace kiln::runtime
