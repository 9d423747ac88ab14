#include "runtime/validate.h"

#include <algorithm>
#include <unordered_set>
#include <utility>

#include "runtime/sizes.h"
#include "support/containers.h"
#include "support/dtype.h"
#include "support/error.h"
#include "support/integer.h"
#include "support/memory.h"

namespace kiln::runtime {
namespace {

/// The executor recurses into loops.
constexpr size_t kDeepestNesting = 64;

template <typename... Args>
void require(bool condition, fmt::format_string<Args...> fault, Args&&... args) {
  if (!condition) fail("the program is malformed: {}", fmt::format(fault, std::forward<Args>(args)...));
}

void check_index(std::string_view what, size_t index, size_t count) {
  require(index < count, "it refers to {} {}, of {}", what, index, count);
}

void check_size(const Program& program, SizeId size) { check_index("size", size, program.sizes.size()); }
void check_slot(const Program& program, SlotId slot) { check_index("slot", slot, program.slots.size()); }
void check_dim(const Program& program, size_t dim) { check_index("dimension", dim, program.dims.size()); }

void check_arithmetic(const Program& program) {
  for (const Dim& dim : program.dims) {
    require(dim.min <= dim.max, "dimension '{}' has the empty range {}..{}", dim.name, dim.min, dim.max);
  }
  for (size_t i = 0; i < program.sizes.size(); ++i) {
    const Size& size = program.sizes[i];
    require(size.kind <= Size::Kind::Equal, "size {} is of an unknown kind", i);
    require(!has_operands(size) || std::max(size.left, size.right) < i, "size {} uses a later one", i);
    if (const auto dim = as_dim(size)) check_dim(program, *dim);
  }
  check_size(program, program.arena_bytes);
}

void check_port(const Program& program, const Port& port) {
  require(find_dtype(&TypeTraits::dtype, port.dtype).has_value(), "'{}' has an unknown element type",
          port.name);
  for (const SizeId extent : port.shape) check_size(program, extent);
  if (port.rank) check_size(program, *port.rank);
}

void check_first_value(const Program& program, const State& state) {
  int64_t bytes = size_of(state.input.dtype);
  for (const SizeId extent : state.first_shape) {
    const Size& size = program.sizes[extent];
    require(size.kind == Size::Kind::Constant && size.value > 0,
            "state '{}' has a first value, but no fixed shape", state.input.name);
    bytes = checked_mul(bytes, size.value);
  }
  require(!state.axis && std::cmp_equal(bytes, state.first_value.size()),
          "the first value of state '{}' does not fit it", state.input.name);
}

void check_state_shape(const Program& program, const State& state, const std::vector<SizeId>& shape) {
  require(shape.size() == state.input.shape.size(), "state '{}' has two ranks", state.input.name);
  for (const SizeId extent : shape) check_size(program, extent);
}

void check_ports(const Program& program) {
  for (const Port& input : program.inputs) check_port(program, input);
  for (const Port& output : program.outputs) check_port(program, output);
  for (const State& state : program.states) {
    check_port(program, state.input);
    check_state_shape(program, state, state.first_shape);
    if (state.axis) check_index("axis", *state.axis, state.input.shape.size());
    require(state.axis || !state.grows, "state '{}' grows, but has no axis", state.input.name);
    if (!state.first_value.empty()) check_first_value(program, state);
  }
}

void check_slots(const Program& program) {
  for (const Slot& slot : program.slots) {
    require(slot.kind <= Slot::Kind::Spare, "a slot is of an unknown kind");
    check_size(program, slot.bytes);
    switch (slot.kind) {
      case Slot::Kind::Input: check_index("input", slot.port, program.inputs.size()); break;
      case Slot::Kind::Output: check_index("output", slot.port, program.outputs.size()); break;
      case Slot::Kind::Weight:
      case Slot::Kind::Arena: check_size(program, slot.offset); break;
      case Slot::Kind::Allocated: break;
      case Slot::Kind::Image: check_index("image", slot.port, program.images.size()); break;
      case Slot::Kind::State:
      case Slot::Kind::Spare: check_index("state", slot.port, program.states.size()); break;
    }
  }
  require(reinterpret_cast<uintptr_t>(program.weights.data()) % kAlignment == 0,
          "its weights are not aligned");
}

void check_images(const Program& program) {
  if (program.images.empty()) return;
  const auto fixed = fixed_sizes(program);
  for (const Image& image : program.images) {
    require(image.dtype == DType::F32 || image.dtype == DType::F16, "an image is not of float32 or float16");
    for (const SizeId size : {image.width, image.height, image.offset}) check_size(program, size);
    if (!image.is_constant) continue;
    const int64_t width = fixed[image.width].value_or(-1);
    const int64_t height = fixed[image.height].value_or(-1);
    const int64_t offset = fixed[image.offset].value_or(-1);
    require(std::min({width, height, offset}) >= 0, "a constant image has no fixed size and place");
    const int64_t bytes = bytes_of_image(image, width, height);
    require(std::cmp_less_equal(checked_add(offset, bytes), program.weights.byte_size()),
            "a constant image lies outside the weights");
  }
}

void check_kernels(const Program& program) {
  const size_t code_bytes = program.code.byte_size();
  for (const Kernel& kernel : program.kernels) {
    require(!contains(kernel.group, 0U), "kernel '{}' has an empty group", kernel.symbol);
    for (const CodeRange& range : concatenated({kernel.cubin, kernel.source}, kernel.later_cubins)) {
      require(range.offset <= code_bytes && range.size <= code_bytes - range.offset,
              "kernel '{}' lies outside the code", kernel.symbol);
    }
  }
}

void check_launch(const Program& program, const Launch& launch) {
  for (const Operand& operand : concatenated(launch.reads, launch.writes)) {
    require(find_dtype(&TypeTraits::dtype, operand.dtype).has_value(),
            "a launch has an unknown element type");
    for (const SizeId size : operand.shape) check_size(program, size);
  }
  check_index("kernel", launch.kernel, program.kernels.size());
  for (const SlotId slot : launch.buffers) check_slot(program, slot);
  for (const SizeId size : launch.dims) check_size(program, size);
  for (const SizeId size : launch.grid) check_size(program, size);
  for (const SizeId size :
       {launch.scratch_bytes, launch.worker_scratch_bytes, launch.flops, launch.bytes_moved}) {
    check_size(program, size);
  }
}

void check_instructions(const Program& program) {
  std::vector<size_t> body_ends = {program.instructions.size()};
  for (size_t i = 0; i < program.instructions.size(); ++i) {
    while (body_ends.back() == i) body_ends.pop_back();
    const auto open_body = [&](SizeId condition, uint32_t length) {
      check_size(program, condition);
      require(i + length < body_ends.back(), "the body of instruction {} outruns the one around it", i);
      require(body_ends.size() <= kDeepestNesting, "its bodies nest more than {} deep", kDeepestNesting);
      body_ends.push_back(i + length + 1);
    };
    std::visit(Overloaded{
                   [&](const Check& check) {
                     check_size(program, check.condition);
                     for (const Detail& detail : check.details) check_size(program, detail.number);
                   },
                   [&](const Launch& launch) { check_launch(program, launch); },
                   [&](const Branch& branch) { open_body(branch.condition, branch.length); },
                   [&](const Loop& loop) {
                     check_dim(program, loop.counter);
                     open_body(loop.condition, loop.length);
                   },
                   [&](const ReadSize& read) {
                     check_slot(program, read.slot);
                     check_dim(program, read.dim);
                     require(program.slots[read.slot].kind != Slot::Kind::Image,
                             "instruction {} reads a size from an image", i);
                   },
                   [&](const Draw& draw) { check_dim(program, draw.dim); },
                   [&](const Update& update) {
                     check_index("state", update.state, program.states.size());
                     check_state_shape(program, program.states[update.state], update.shape);
                     for (const SizeId row : {update.first_row, update.end_row}) check_size(program, row);
                   },
                   [&](const Allocate& allocate) {
                     check_slot(program, allocate.slot);
                     check_size(program, allocate.bytes);
                     const Slot::Kind kind = program.slots[allocate.slot].kind;
                     require(kind == Slot::Kind::Allocated || kind == Slot::Kind::Output,
                             "instruction {} allocates a slot that has memory already", i);
                   },
               },
               program.instructions[i]);
  }
}

void check_dims_get_values(const Program& program) {
  const auto by_inputs = dims_set_by_inputs(program);
  const auto by_instructions = dims_set_by_instructions(program);
  for (const Size& size : program.sizes) {
    const auto index = as_dim(size);
    if (!index) continue;
    const Dim& dim = program.dims[*index];
    if (!by_inputs[*index] && !by_instructions[*index] && dim.min != dim.max) {
      fail("dimension '{}' is not an extent of any input, so nothing gives it a value", dim.name);
    }
  }
}

void check_sizes_are_known_in_time(const Program& program) {
  const auto late = sizes_depending_on(program, dims_set_by_instructions(program));
  const auto check_known = [&](const Port& port) {
    require(std::ranges::none_of(port.shape, [&](SizeId extent) { return late[extent]; }),
            "the shape of '{}' is not known when a run begins", port.name);
  };
  require(!late[program.arena_bytes], "the arena's size is not known when a run begins");
  for (const Image& image : program.images) {
    require(!late[image.width] && !late[image.height], "an image's size is not known when a run begins");
  }
  std::ranges::for_each(program.inputs, check_known);
  std::ranges::for_each(program.states, check_known, &State::input);
  const auto allocated = outputs_allocated_by_instructions(program);
  for (size_t i = 0; i < program.outputs.size(); ++i) {
    if (!allocated[i]) check_known(program.outputs[i]);
  }
}

void check_input_names(const Program& program) {
  std::unordered_set<std::string_view> names;
  for (const Port& input : program.inputs) {
    if (!names.insert(input.name).second) fail("two inputs are named '{}'", input.name);
  }
}

}  // namespace

void validate(const Program& program) {
  check_arithmetic(program);
  check_ports(program);
  check_slots(program);
  check_kernels(program);
  check_instructions(program);
  check_dims_get_values(program);
  check_images(program);
  check_sizes_are_known_in_time(program);
  check_input_names(program);
}

}  // namespace kiln::runtime
