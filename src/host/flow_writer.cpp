#include "host/flow_writer.h"

#include "support/containers.h"

namespace kiln {

void FlowWriter::declare_dims() {
  if (plan_.random_key.defined()) late_dims_.push_back(plan_.random_key);
  std::vector<const Marker*> starts;
  for (const Marker& marker : plan_.markers) {
    if (const auto* read = std::get_if<SizeRead>(&marker.action)) {
      late_dims_.push_back(read->dim);
      read_times_[plan_.storage.owner_of(read->source)] = marker.position;
    } else if (std::holds_alternative<BodyStart>(marker.action)) {
      starts.push_back(&marker);
    } else if (std::holds_alternative<BodyEnd>(marker.action)) {
      if (const Expr& counter = std::get<BodyStart>(starts.back()->action).counter; counter.defined()) {
        late_dims_.push_back(counter);
        loops_.push_back({starts.back()->position, marker.position});
      }
      starts.pop_back();
    }
  }
  for (const Expr& dim : late_dims_) sizes_.declare(dim);
}

bool FlowWriter::is_late(const Expr& size) const { return uses_any(size, late_dims_); }

Lifetime FlowWriter::extended(const Buffer& buffer, Lifetime lifetime) const {
  if (read_times_.contains(buffer)) lifetime.last = std::max(lifetime.last, read_times_.at(buffer) - 1);
  for (const auto& [begin, end] : loops_) {
    if (lifetime.first < begin && lifetime.last >= begin) lifetime.last = std::max(lifetime.last, end - 1);
  }
  return lifetime;
}

void FlowWriter::place_late(const Buffer& buffer, const Lifetime& lifetime) {
  auto idle =
      std::ranges::find_if(late_slots_, [&](const LateSlot& slot) { return slot.last_use < lifetime.first; });
  if (idle == late_slots_.end()) {
    idle = late_slots_.insert(idle, {static_cast<runtime::SlotId>(program_.slots.size())});
    program_.slots.push_back({.kind = runtime::Slot::Kind::Allocated});
  }
  idle->last_use = lifetime.last;
  slots_.emplace(buffer, idle->slot);
}

void FlowWriter::advance_to(size_t time) {
  auto& instructions = program_.instructions;
  for (; next_marker_ < plan_.markers.size() && plan_.markers[next_marker_].position <= time;
       ++next_marker_) {
    std::visit(
        Overloaded{[&](const Requirement& requirement) { check(requirement); },
                   [&](const SizeRead& read) {
                     instructions.emplace_back(runtime::ReadSize{
                         slots_.at(plan_.storage.owner_of(read.source)), position_of(read.dim)});
                   },
                   [&](const StateUpdate& update) {
                     instructions.emplace_back(runtime::Update{
                         program_.slots[slots_.at(update.state)].port, sizes_.add(update.shape),
                         sizes_.add(update.first_row), sizes_.add(update.end_row)});
                   },
                   [&](const BodyStart& start) { start_body(start); }, [&](const BodyEnd&) { end_body(); }},
        plan_.markers[next_marker_].action);
  }
}

void FlowWriter::begin() {
  for (const Requirement& requirement : plan_.requirements) check(requirement);
  if (plan_.random_key.defined())
    program_.instructions.emplace_back(runtime::Draw{position_of(plan_.random_key)});
}

void FlowWriter::check(const Requirement& requirement) {
  runtime::Check instruction{sizes_.add(requirement.condition), requirement.message.start()};
  for (const auto& [number, text] : requirement.message.details()) {
    instruction.details.push_back({sizes_.add(number), text});
  }
  program_.instructions.emplace_back(std::move(instruction));
}

void FlowWriter::allocate(const Buffer& tensor, const Expr& bytes) {
  const runtime::SlotId slot = slots_.at(plan_.storage.owner_of(tensor));
  const runtime::Slot& place = program_.slots[slot];
  const auto is_late_extent = [&](const Expr& extent) { return is_late(extent); };
  const auto has_late_shape = [&](const Buffer& buffer) {
    return std::ranges::any_of(buffer.shape(), is_late_extent);
  };
  const bool is_late_output =
      place.kind == runtime::Slot::Kind::Output && has_late_shape(plan_.outputs[place.port].buffer);
  if (is_late_output || place.kind == runtime::Slot::Kind::Allocated) {
    program_.instructions.emplace_back(runtime::Allocate{slot, sizes_.add(bytes)});
  }
}

void FlowWriter::start_body(const BodyStart& start) {
  open_.push_back(program_.instructions.size());
  const runtime::SizeId condition = sizes_.add(start.condition);
  if (start.counter.defined()) {
    program_.instructions.emplace_back(runtime::Loop{condition, position_of(start.counter)});
  } else {
    program_.instructions.emplace_back(runtime::Branch{condition});
  }
}

void FlowWriter::end_body() {
  const auto length = static_cast<uint32_t>(program_.instructions.size() - open_.back() - 1);
  runtime::Instruction& start = program_.instructions[open_.back()];
  if (auto* loop = std::get_if<runtime::Loop>(&start)) {
    loop->length = length;
  } else {
    std::get<runtime::Branch>(start).length = length;
  }
  open_.pop_back();
}

uint32_t FlowWriter::position_of(const Expr& dim) {
  const runtime::SizeId size = sizes_.add(dim);
  return static_cast<uint32_t>(program_.sizes[size].value);
}

}  // namespace kiln
