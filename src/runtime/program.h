// A compiled model, as the runtime sees it: the code of its kernels, a block of weights, and a short list of
// instructions that says which kernel to call on which memory.
//
// Shapes, offsets and conditions are *sizes*: integer expressions over the model's named dimensions, which
// each run evaluates. A *slot* says where a tensor lives. Everything refers to everything else by its
// position in a list, so a program can be stored as it is, and `validate` can check every reference.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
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

/// A symbolic dimension. It takes its value from the first input that has it as an extent, or else it is
/// *late*: a ReadSize, a Loop or a Draw sets it during the run. A late dim may be negative, as the end of a
/// slice may.
struct Dim {
  std::string name;
  int64_t min = 0;
  int64_t max = 0;
};

struct Port {
  std::string name;
  DType dtype = DType::F32;
  std::vector<SizeId> shape;
  /// Of an output whose rank only a run decides: how many of those extents it has.
  std::optional<SizeId> rank;
};

/// An input that a stream holds from run to run. It sets dims as a fed one does.
struct State {
  Port input;
  /// For reports: the source model's output that gives its next value.
  std::string output;
  /// The shape of the zeros that a stream starts with, in terms of the dims that the fed inputs set.
  std::vector<SizeId> first_shape;
  /// Of a cache: the axis of its rows, which is the outermost in memory.
  std::optional<uint32_t> axis;
  /// Whether runs add rows to the cache. Otherwise they write into those that it has.
  bool grows = false;
  /// The bytes that a stream starts with instead of those zeros, if there are any. A cache has none.
  std::vector<std::byte> first_value;
};

/// Where a tensor lives while the program runs.
struct Slot {
  /// A Spare is a state's second block, which may be used only after the state's `Update`.
  enum class Kind : uint8_t { Input, Output, Weight, Arena, Allocated, Image, State, Spare };

  Kind kind = Kind::Arena;
  /// Input, Output, Image, State and Spare: a position in the program's list.
  uint32_t port = 0;
  /// Weight and Arena: in bytes.
  SizeId offset = 0;
  SizeId bytes = 0;
};

/// A GPU program's weights and arena slots start at multiples of this.
inline constexpr int64_t kDeviceAlignment = 512;

/// A two-dimensional RGBA image of float32 or float16. Tensors take turns in it, each from its top left
/// corner.
struct Image {
  DType dtype = DType::F32;
  SizeId width = 0;
  SizeId height = 0;
  /// A constant image has its rows end to end among the weights, at `offset`.
  bool is_constant = false;
  SizeId offset = 0;
};

/// Some of the bytes of `Program::code`.
struct CodeRange {
  uint64_t offset = 0;
  uint64_t size = 0;
};

/// A CUDA kernel with more shared memory than this cannot declare it, and gets it from each launch instead.
inline constexpr uint32_t kMostStaticSharedBytes = 48 << 10;

struct Kernel {
  /// Its name in the code. On a GPU it takes a pointer or an image for each buffer, and then its dims as
  /// int64, or as int32 if the target has int64=0.
  std::string symbol;
  /// The schedule rules that shaped it.
  std::vector<std::string> rules;

  // On a GPU.
  std::array<uint32_t, 3> group = {1, 1, 1};
  uint32_t shared_bytes = 0;
  /// CUDA only: for the first of the program's architectures.
  CodeRange cubin;
  /// Its PTX, or its OpenCL C. The OpenCL C needs the shared definitions, which are all the code before the
  /// first kernel's.
  CodeRange source;

  /// As in `LaunchInfo`.
  std::string factor_type;
  /// CUDA only: one for each architecture after the first.
  std::vector<CodeRange> later_cubins;
};

/// Continues a message with a number that only the run knows, and the text after that.
struct Detail {
  SizeId number = 0;
  std::string text;
};

/// Stops the run with `message` and its details, unless the condition is non-zero.
struct Check {
  SizeId condition = 0;
  std::string message;
  std::vector<Detail> details;
};

/// A tensor as a kernel sees it, which may be in another layout than the source model's.
struct Operand {
  DType dtype = DType::F32;
  std::vector<SizeId> shape;
};

struct Launch {
  uint32_t kernel = 0;
  std::vector<SlotId> buffers;
  std::vector<SizeId> dims;
  SizeId scratch_bytes = 0;
  SizeId worker_scratch_bytes = 0;
  /// On a GPU, how many groups run. With none, the launch is skipped.
  std::array<SizeId, 3> grid = {};

  // For reports.
  std::vector<std::string> nodes;
  SizeId flops = 0;
  SizeId bytes_moved = 0;
  std::vector<Operand> reads;
  std::vector<Operand> writes;
};

/// Skips the next `length` instructions if the condition is zero.
struct Branch {
  SizeId condition = 0;
  uint32_t length = 0;
};

/// Repeats the next `length` instructions while the condition is non-zero, counting from 0 in the dim
/// `counter`. Afterwards the counter holds the number of trips.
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

/// Sets a dim to random bits. Its range is from 0 to one less than a power of two.
struct Draw {
  uint32_t dim = 0;
};

/// Prepares a state to be written, and gives the shape that it will have if the run succeeds. A state that no
/// Update names keeps its value.
///
/// A cache gets room for that shape, and is written in place, from `first_row` up to `end_row`. Its spare
/// gets a copy of what it had there. Any other state is written to its spare, and the two then change places.
struct Update {
  uint32_t state = 0;
  std::vector<SizeId> shape;
  SizeId first_row = 0;
  SizeId end_row = 0;
};

using Instruction = std::variant<Check, Launch, Branch, Loop, ReadSize, Allocate, Draw, Update>;

/// A compiled model: what a .kiln file holds.
struct Program {
  /// The target string, such as "cpu:arch=x86-64-v3".
  std::string target;
  /// What the code needs: a CPU's features by LLVM's names, OpenCL extensions, or CUDA architectures, of
  /// which the oldest is first.
  std::vector<std::string> features;

  std::vector<Dim> dims;
  std::vector<Size> sizes;
  std::vector<Port> inputs;
  std::vector<Port> outputs;
  std::vector<Slot> slots;
  std::vector<Image> images;
  std::vector<Kernel> kernels;
  std::vector<Instruction> instructions;
  SizeId arena_bytes = 0;
  /// For messages: the source model's inputs that were compiled as constants, with their default values.
  std::vector<std::string> defaults;
  std::vector<State> states;

  /// Bytes: a shared object that exports the kernels, OpenCL C, or cubins and PTX. Empty if there are none.
  Array code;
  /// Bytes, aligned to 64.
  Array weights;
};

}  // namespace kiln::runtime
