#include "runtime/opencl/tensors.h"

#include "runtime/opencl/blocks.h"
#include "support/error.h"

namespace kiln::runtime::opencl {

Tensors::Tensors(const Code& code)
    : code_(code),
      inputs_(code.program().inputs.size()),
      outputs_(code.program().outputs.size()),
      allocated_(code.program().slots.size()),
      arena_parts_(code.program().slots.size()),
      images_(code.program().images.size()) {}

void Tensors::reserve(Buffer& buffer, std::string_view purpose, int64_t bytes) const {
  if (bytes <= buffer.capacity) return;
  const int64_t capacity = code_.context().room_for(bytes, buffer.capacity);
  buffer = {};  // The old one goes first, so that the two are never held at once.
  buffer = {code_.context().make_buffer(purpose, capacity), capacity};
}

void Tensors::reserve_arena(int64_t bytes) {
  if (bytes <= arena_.capacity) return;
  for (Piece& part : arena_parts_) part = {};
  reserve(arena_, "the arena", bytes);
}

void Tensors::reserve_slot(SlotId slot, int64_t bytes) { reserve(allocated_[slot], "a tensor", bytes); }
void Tensors::reserve_output(size_t port, int64_t bytes) { reserve(outputs_[port], "an output", bytes); }

cl_mem Tensors::reserve_input(size_t port, int64_t bytes) {
  reserve(inputs_[port], "an input", bytes);
  return inputs_[port].memory.handle.get();
}

const Memory& Tensors::of(const Run& run, SlotId id) {
  const Slot& slot = run.program.slots[id];
  switch (slot.kind) {
    case Slot::Kind::Input: return inputs_[slot.port].memory;
    case Slot::Kind::Output: return outputs_[slot.port].memory;
    case Slot::Kind::Allocated: return allocated_[id].memory;
    case Slot::Kind::Weight: return code_.weight(id);
    case Slot::Kind::Arena: return in_arena(run, id);
    case Slot::Kind::State:
    case Slot::Kind::Spare: return DeviceBlocks::memory_of(run.block_of(slot));
    case Slot::Kind::Image: return image(run, slot.port);
  }
  KILN_UNREACHABLE();
}

const Memory& Tensors::in_arena(const Run& run, SlotId id) {
  const Slot& slot = run.program.slots[id];
  const int64_t offset = run.offset_of(slot);
  const int64_t bytes = run.value(slot.bytes);
  Piece& part = arena_parts_[id];
  if (const std::array place = {offset, bytes}; !part.memory.handle || part.place != place) {
    const Context& context = code_.context();
    part = {bytes == 0 ? context.make_buffer("an empty tensor", 0)
                       : context.make_sub_buffer(arena_.memory, offset, bytes),
            place};
  }
  return part.memory;
}

/// It has exactly the size that the program gives, since kernels count on where its border lies.
const Memory& Tensors::image(const Run& run, size_t index) {
  const Image& image = run.program.images[index];
  if (image.is_constant) return code_.constant_image(index);
  const std::array sides = {run.value(image.width), run.value(image.height)};
  Piece& pooled = images_[index];
  if (!pooled.memory.handle || pooled.place != sides) {
    pooled = {};
    pooled = {code_.context().make_image(image.dtype, sides[0], sides[1]), sides};
  }
  return pooled.memory;
}

}  // namespace kiln::runtime::opencl
