#include "host/slot_placer.h"

#include "arith/simplify.h"
#include "arith/typical.h"
#include "host/growing_block.h"
#include "lower/gpu/passes.h"
#include "support/bytes.h"
#include "support/containers.h"
#include "support/integer.h"

namespace kiln {

using runtime::Slot;

void SlotPlacer::place(Plan& plan, FlowWriter& flow) {
  program_.inputs = place_ports(plan.inputs, Slot::Kind::Input);
  program_.outputs = place_ports(plan.outputs, Slot::Kind::Output);
  place_states(plan);
  place_weights(plan);
  std::vector<Intermediate> in_arena;
  std::vector<Intermediate> in_images;
  for (const Intermediate& tensor : find_intermediates(plan, flow)) {
    if (flow.is_late(tensor.bytes)) {
      flow.place_late(tensor.buffer, tensor.lifetime);
    } else {
      (is_texture(tensor.buffer) ? in_images : in_arena).push_back(tensor);
    }
  }
  place_in_arena(in_arena);
  place_in_images(in_images);
}

Expr SlotPlacer::aligned_bytes_of(const Buffer& buffer) const {
  return simplify(ceil_div(bytes_of(buffer), alignment_) * alignment_);
}

void SlotPlacer::add_slot(const Buffer& buffer, Slot::Kind kind, size_t port, const Expr& offset,
                          const Expr& bytes) {
  slots_.emplace(buffer, program_.slots.size());
  program_.slots.push_back({kind, static_cast<uint32_t>(port), sizes_.add(offset), sizes_.add(bytes)});
}

std::vector<runtime::Port> SlotPlacer::place_ports(const std::vector<Port>& ports, Slot::Kind kind) {
  std::vector<runtime::Port> placed;
  for (const auto& [name, buffer, rank] : ports) {
    add_slot(buffer, kind, placed.size(), 0, bytes_of(buffer));
    placed.push_back({name, buffer.dtype(), sizes_.add(buffer.shape())});
    if (rank.defined()) placed.back().rank = sizes_.add(rank);
  }
  return placed;
}

void SlotPlacer::place_states(const Plan& plan) {
  for (const auto& [input, output, first_shape, stored, axis, grows, first_value] : plan.states) {
    add_slot(stored, Slot::Kind::State, program_.states.size(), 0, bytes_of(stored));
    program_.states.push_back({.input = {input.name, stored.dtype(), sizes_.add(input.buffer.shape())},
                               .output = output,
                               .first_shape = sizes_.add(first_shape),
                               .axis = axis,
                               .grows = grows});
    if (first_value) append(program_.states.back().first_value, bytes_of(*first_value));
  }
  for (const Marker& marker : plan.markers) {
    if (const auto* update = std::get_if<StateUpdate>(&marker.action)) {
      const size_t state = program_.slots[slots_.at(update->state)].port;
      add_slot(update->spare, Slot::Kind::Spare, state, 0, bytes_of(update->spare));
    }
  }
}

/// Weights are stored in order of use, so that a run reads them from one end to the other.
void SlotPlacer::place_weights(Plan& plan) {
  std::vector<std::pair<Buffer, int64_t>> offsets;
  int64_t end = 0;
  for (const Call& call : plan.calls) {
    for (const Buffer& input : call.inputs) {
      if (!plan.constants.contains(input) || slots_.contains(input)) continue;
      if (is_texture(input)) {
        const auto [height, width] = image_size(input);
        add_slot(input, Slot::Kind::Image, program_.images.size(), 0, 0);
        program_.images.push_back(
            {input.dtype(), sizes_.add(width), sizes_.add(height), true, sizes_.add(end)});
      } else {
        add_slot(input, Slot::Kind::Weight, 0, end, bytes_of(input));
      }
      offsets.emplace_back(input, end);
      end = checked_add(end, aligned_bytes_of(input).as_int().value());
    }
  }
  GrowingBlock weights(end);
  for (const auto& [buffer, offset] : offsets) {
    // Each is released as it is copied, so that the weights are never held twice.
    const Array data = plan.constants.extract(buffer).mapped();
    weights.put(offset, {data.data(), data.byte_size()});
  }
  program_.weights = std::move(weights).finish();
}

/// In order of first use.
std::vector<SlotPlacer::Intermediate> SlotPlacer::find_intermediates(const Plan& plan,
                                                                     const FlowWriter& flow) const {
  std::vector<Intermediate> found;
  BufferMap<size_t> numbers;
  for (size_t time = 0; time < plan.calls.size(); ++time) {
    const Call& call = plan.calls[time];
    for (const Buffer& allocation : call.allocations) {
      const Buffer owner = plan.storage.owner_of(allocation);
      if (slots_.contains(owner)) continue;
      const Expr bytes = aligned_bytes_of(allocation);
      if (numbers.emplace(owner, found.size()).second) found.push_back({owner, bytes, {time}});
      Expr& room = found[numbers.at(owner)].bytes;
      if (!equal(bytes, room)) room = max(room, bytes);
    }
    for (const Buffer& used : concatenated(concatenated(call.inputs, call.outputs), call.allocations)) {
      const Buffer owner = plan.storage.owner_of(used);
      if (!slots_.contains(owner)) found[numbers.at(owner)].lifetime.last = time;
    }
  }
  for (auto& [buffer, bytes, lifetime] : found) {
    lifetime = flow.extended(buffer, {lifetime.first, lifetime.last, typical(bytes)});
  }
  return found;
}

void SlotPlacer::place_in_arena(const std::vector<Intermediate>& tensors) {
  std::vector<Expr> ends(tensors.size());
  Expr arena = 0;
  for (const auto& [tensor, below] : plan_arena(map(tensors, &Intermediate::lifetime))) {
    Expr offset = 0;
    for (const size_t other : below) offset = sizes_.abbreviated(max(offset, ends[other]));
    add_slot(tensors[tensor].buffer, Slot::Kind::Arena, 0, offset, tensors[tensor].bytes);
    ends[tensor] = offset + tensors[tensor].bytes;
    arena = sizes_.abbreviated(max(arena, ends[tensor]));
  }
  program_.arena_bytes = sizes_.add(arena);
}

void SlotPlacer::place_in_images(const std::vector<Intermediate>& tensors) {
  const std::vector<size_t> numbers = plan_images(map(tensors, [](const Intermediate& tensor) {
    const auto [height, width] = image_size(tensor.buffer);
    return ImageUse{tensor.lifetime.first, tensor.lifetime.last, tensor.buffer.dtype(), typical(height),
                    typical(width)};
  }));
  const size_t first = program_.images.size();
  std::vector<std::pair<Expr, Expr>> sides;
  for (size_t i = 0; i < tensors.size(); ++i) {
    const auto [height, width] = image_size(tensors[i].buffer);
    if (numbers[i] == sides.size()) {
      sides.emplace_back(height, width);
      program_.images.push_back({tensors[i].buffer.dtype()});
    }
    auto& [tallest, widest] = sides[numbers[i]];
    runtime::Image& image = program_.images[first + numbers[i]];
    tallest = sizes_.abbreviated(max(tallest, height));
    image.height = sizes_.add(tallest);
    widest = sizes_.abbreviated(max(widest, width));
    image.width = sizes_.add(widest);
    add_slot(tensors[i].buffer, Slot::Kind::Image, first + numbers[i], 0, bytes_of(tensors[i].buffer));
  }
}

}  // namespace kiln
