#include "runtime/size_solver.h"

#include <algorithm>

#include "runtime/inputs.h"
#include "runtime/sizes.h"
#include "support/containers.h"
#include "support/error.h"
#include "support/error_kinds.h"

namespace kiln::runtime {
namespace {

/// How many sets of shapes are remembered.
constexpr size_t kMostEntries = 32;

[[noreturn]] void fail_to_agree(const std::string& fault, const std::vector<std::string>& inputs) {
  fail<DisagreementError>(
      "{}\n  hint: if the model only seems to ask for that, compile it with --separate {}; in Python and "
      "C++, the option is 'separate'",
      fault, fmt::join(inputs, " --separate "));
}

}  // namespace

// A cache that grows has a new shape in every run, so then only the last set of shapes is worth remembering.
SizeSolver::SizeSolver(const Program& program)
    : program_(program),
      most_entries_(std::ranges::any_of(program.states, &State::grows) ? 1 : kMostEntries) {}

const Port& SizeSolver::port(size_t position) const {
  return is_fed(position) ? program_.inputs[position]
                          : program_.states[position - program_.inputs.size()].input;
}

const SizeTable& SizeSolver::solve(std::span<const Array* const> inputs, std::span<const HeldState> state) {
  shapes_.clear();
  for (const Array* input : inputs) shapes_.emplace_back(input->shape());
  for (const HeldState& held : state) shapes_.emplace_back(held.shape());
  if (state.size() < program_.states.size()) find_first_shapes();

  next_.extents.clear();
  for (const auto& shape : shapes_) append(next_.extents, shape);
  auto entry = std::ranges::find(entries_, next_.extents, &Entry::extents);
  if (entry == entries_.end()) {
    fill(next_.table);
    for (size_t i = 0; i < shapes_.size(); ++i) check_extents(i, next_.table);
    // The new entry replaces the oldest, whose memory then serves the next call.
    if (entries_.size() < most_entries_) entries_.push_back(next_);
    entry = entries_.end() - 1;
    std::swap(*entry, next_);
  }
  std::rotate(entries_.begin(), entry, entry + 1);
  return entries_.front().table;
}

void SizeSolver::find_first_shapes() {
  fill(next_.table);
  first_shapes_ = map(program_.states, [&](const State& state) {
    return map(state.first_shape, [&](SizeId extent) { return next_.table.sizes[extent]; });
  });
  append(shapes_, first_shapes_);
}

void SizeSolver::fill(SizeTable& table) {
  read_dims(table.dims);
  table.sizes.clear();
  for (const Size& size : program_.sizes) table.sizes.push_back(evaluate(size, table.dims, table.sizes));
}

void SizeSolver::read_dims(std::vector<int64_t>& values) {
  // Until the run sets a dim, it has a value with which no size overflows.
  values.clear();
  for (const Dim& dim : program_.dims) values.push_back(std::clamp<int64_t>(0, dim.min, dim.max));
  sources_.assign(values.size(), std::nullopt);
  std::string fault;
  std::vector<std::string> disagreeing;
  for (size_t i = 0; i < shapes_.size(); ++i) {
    const std::string& name = port(i).name;
    for (size_t axis = 0; axis < shapes_[i].size(); ++axis) {
      const auto index = as_dim(program_.sizes[port(i).shape[axis]]);
      if (!index) continue;
      const Dim& dim = program_.dims[*index];
      std::optional<size_t>& source = sources_[*index];
      const int64_t extent = shapes_[i][axis];
      if (!source) {
        if (extent < dim.min || extent > dim.max) {
          fail("{} '{}' has {} = {}, outside the range {}..{} that the model was compiled for",
               is_fed(i) ? "input" : "state", name, dim.name, extent, dim.min, dim.max);
        }
        source = i;
        values[*index] = extent;
      } else if (source != i && extent != values[*index]) {
        if (is_fed(*source) && !is_fed(i)) {
          fail("input '{}' has {} = {}, but the stream's state '{}' has {}\n  hint: reset the stream",
               port(*source).name, dim.name, values[*index], name, extent);
        }
        if (disagreeing.empty()) {
          fault = fmt::format("inputs '{}' and '{}' disagree on {}: {} and {}", port(*source).name, name,
                              dim.name, values[*index], extent);
        }
        append_unique(disagreeing, name);
      }
    }
  }
  if (!disagreeing.empty()) fail_to_agree(fault, disagreeing);
}

void SizeSolver::check_extents(size_t position, const SizeTable& table) const {
  const Port& given = port(position);
  for (size_t axis = 0; axis < given.shape.size(); ++axis) {
    const SizeId extent = given.shape[axis];
    if (shapes_[position][axis] == table.sizes[extent]) continue;
    const std::string mismatch =
        shape_mismatch(program_, is_fed(position) ? "input" : "state", given, shapes_[position]);
    if (program_.sizes[extent].kind == Size::Kind::Constant) fail("{}", mismatch);
    fail_to_agree(
        fmt::format("{}, where {} = {}", mismatch, size_to_string(program_, extent), table.sizes[extent]),
        {given.name});
  }
}

}  // namespace kiln::runtime
