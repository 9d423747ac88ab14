#include "onnx/values/carrier.h"

#include "onnx/values/split.h"
#include "ops/views/generate.h"
#include "support/containers.h"
#include "support/error.h"

namespace kiln::onnx {
namespace {

/// A body that adds an axis in each trip would never settle.
constexpr size_t kMostNewKinds = 3;

bool is_empty_list(const Value& value) {
  return value.as<List>() != nullptr && value.as<List>()->elements.empty();
}

/// A sequence in the form of `kind`, which has admitted it.
Value conformed(const Value& sequence, const ops::Ragged& kind) {
  if (!is_empty_list(sequence)) return ops::widened(as_ragged(sequence), kind.rank());
  Shape room;
  for (size_t axis = 0; axis < kind.rank(); ++axis)
    room.push_back(kind.is_uniform[axis] ? kind.room(axis) : 0);
  return ops::empty_ragged(dtype_of(sequence), room);
}

}  // namespace

Carrier::Carrier(const Value& initial, std::string name, std::string origin)
    : name_(std::move(name)), origin_(std::move(origin)) {
  admit(initial);
  most_kinds_ = kinds_.size() + kMostNewKinds;
}

bool Carrier::admit(const Value& value) {
  bool has_changed = false;
  for (const Alternative& each : alternatives_of(value)) has_changed |= admit_alternative(each.value);
  return has_changed;
}

bool Carrier::admit_alternative(const Value& value) {
  for (const Value& kind : kinds_) {
    if (kind.as<Nothing>() != nullptr || value.as<Nothing>() != nullptr) continue;
    if (dtype_of(kind) != dtype_of(value)) {
      fail("the body turns {} from {} into {}", name_, to_string(dtype_of(kind)), to_string(dtype_of(value)));
    }
  }
  if (const size_t known = kind_for(value); known < kinds_.size()) {
    return value.is_sequence() && admit_sequence(kinds_[known], value);
  }
  if (kinds_.size() == most_kinds_) fail<UnsupportedError>("the body keeps changing the rank of {}", name_);
  kinds_.push_back(value);
  return true;
}

bool Carrier::admit_sequence(Value& kind, const Value& sequence) const {
  const bool is_list = kind.as<List>() != nullptr;
  if (is_list ? is_same_kind(kind, sequence) : is_empty_list(sequence)) return false;

  const ops::Ragged old = as_ragged(is_empty_list(kind) ? sequence : kind);
  const ops::Ragged other = is_empty_list(sequence) ? old : as_ragged(sequence);
  const size_t rank = std::max(old.rank(), other.rank());
  ops::Ragged wider = ops::widened(old, rank);
  wider.weaken_to(ops::widened(other, rank));
  // The loop may start from an empty sequence, whose rows need their extents before any trip.
  for (size_t axis = 0; axis < rank; ++axis) {
    if (uses_dim_since(wider.room(axis), beginning_)) wider.is_uniform[axis] = false;
  }
  kind = wider;
  return is_list || wider.is_uniform != old.is_uniform || wider.least_rank != old.least_rank;
}

size_t Carrier::kind_for(const Value& value) const {
  const auto suits = [&](const Value& kind) {
    return value.is_sequence() ? kind.is_sequence() : is_same_kind(kind, value);
  };
  return std::ranges::find_if(kinds_, suits) - kinds_.begin();
}

Tensors Carrier::take_apart(GraphDraft& draft, const Value& value) const {
  const auto lay_out = [&](const Value& alternative) {
    const size_t in_use = kind_for(alternative);
    Tensors tensors;
    for (size_t i = 0; i < kinds_.size(); ++i) {
      const auto* ragged = kinds_[i].as<ops::Ragged>();
      append(tensors, tensors_of(i != in_use         ? stand_in(kinds_[i])
                                 : ragged != nullptr ? conformed(alternative, *ragged)
                                                     : alternative));
    }
    if (kinds_.size() > 1)
      tensors.push_back(ops::full({}, int_constant(DType::I64, static_cast<int64_t>(in_use))));
    return tensors;
  };
  return collapse(draft, value, lay_out, origin_);
}

Value Carrier::put_together(GraphDraft& draft, std::span<const Tensor>& tensors) const {
  const auto take = [&] { return std::exchange(tensors, tensors.subspan(1)).front(); };
  Choice choice;
  for (const Value& kind : kinds_)
    choice.push_back({true, map_tensors(kind, [&](const Tensor&) { return take(); })});
  if (choice.size() > 1) {
    const Expr in_use = draft.read_size(take()(Indices()), 0, std::ssize(choice) - 1, origin_);
    for (size_t i = 0; i < choice.size(); ++i) choice[i].condition = in_use == i;
  }
  return one_of(std::move(choice));
}

}  // namespace kiln::onnx
