#include "runtime/inputs.h"

#include <algorithm>

#include "runtime/sizes.h"
#include "support/containers.h"
#include "support/error.h"
#include "support/error_kinds.h"

namespace kiln::runtime {
namespace {

using Inputs = std::span<const Array* const>;

std::string list_inputs(const Program& program) {
  if (program.inputs.empty()) return "it takes none";
  return fmt::format("it takes '{}'", fmt::join(map(program.inputs, &Port::name), "', '"));
}

void reject_unknown_names(const Program& program, const Feeds& feeds) {
  for (const auto& feed : feeds) {
    if (contains(program.defaults, feed.first)) {
      fail(
          "input '{0}' was compiled as a constant, with the value that the model gives it\n"
          "  hint: to feed it, compile with --override {0}; in Python and C++, the option is 'override'",
          feed.first);
    }
    if (std::ranges::find(program.inputs, feed.first, &Port::name) == program.inputs.end()) {
      fail("the model has no input '{}'; {}", feed.first, list_inputs(program));
    }
  }
}

std::string shape_mismatch(const Program& program, const Port& port, const Array& input) {
  const auto expected = map(port.shape, [&](SizeId extent) { return size_to_string(program, extent); });
  return fmt::format("input '{}' must have the shape [{}], but has [{}]", port.name,
                     fmt::join(expected, ", "), fmt::join(input.shape(), ", "));
}

[[noreturn]] void fail_to_agree(const std::string& fault, const std::vector<std::string>& inputs) {
  fail<DisagreementError>(
      "{}\n  hint: if the model only seems to ask for that, compile it with --separate {}; in Python and "
      "C++, the option is 'separate'",
      fault, fmt::join(inputs, " --separate "));
}

std::vector<int64_t> read_dims(const Program& program, Inputs inputs) {
  // Until the run sets a dim, it has a value with which no size overflows.
  std::vector<int64_t> values =
      map(program.dims, [](const Dim& dim) { return std::clamp<int64_t>(0, dim.min, dim.max); });
  std::vector<const Port*> read_from(values.size());
  std::string fault;
  std::vector<std::string> disagreeing;
  for (size_t i = 0; i < inputs.size(); ++i) {
    const Port& port = program.inputs[i];
    for (size_t axis = 0; axis < port.shape.size(); ++axis) {
      const auto index = as_dim(program.sizes[port.shape[axis]]);
      if (!index) continue;
      const Dim& dim = program.dims[*index];
      const Port*& source = read_from[*index];
      const int64_t extent = inputs[i]->shape()[axis];
      if (source == nullptr) {
        if (extent < dim.min || extent > dim.max) {
          fail("input '{}' has {} = {}, outside the range {}..{} that the model was compiled for", port.name,
               dim.name, extent, dim.min, dim.max);
        }
        source = &port;
        values[*index] = extent;
      } else if (source != &port && extent != values[*index]) {
        if (disagreeing.empty())
          fault = fmt::format("inputs '{}' and '{}' disagree on {}: {} and {}", source->name, port.name,
                              dim.name, values[*index], extent);
        append_unique(disagreeing, port.name);
      }
    }
  }
  if (!disagreeing.empty()) fail_to_agree(fault, disagreeing);
  return values;
}

void check_extents(const Program& program, const Port& port, const Array& input, const SizeTable& table) {
  for (size_t axis = 0; axis < port.shape.size(); ++axis) {
    const SizeId extent = port.shape[axis];
    if (input.shape()[axis] == table.sizes[extent]) continue;
    const std::string mismatch = shape_mismatch(program, port, input);
    if (program.sizes[extent].kind == Size::Kind::Constant) fail("{}", mismatch);
    fail_to_agree(
        fmt::format("{}, where {} = {}", mismatch, size_to_string(program, extent), table.sizes[extent]),
        {port.name});
  }
}

}  // namespace

void match_feeds(const Program& program, const Feeds& feeds, std::span<const Array*> inputs) {
  if (feeds.size() > inputs.size()) reject_unknown_names(program, feeds);
  for (size_t i = 0; i < inputs.size(); ++i) {
    const Port& port = program.inputs[i];
    const auto feed = feeds.find(port.name);
    if (feed == feeds.end()) {
      reject_unknown_names(program, feeds);  // A misspelt name is the likelier fault.
      fail("input '{}' is missing", port.name);
    }
    const Array& input = feed->second;
    if (input.dtype() != port.dtype) {
      fail("input '{}' must be {}, but is {}", port.name, to_string(port.dtype), to_string(input.dtype()));
    }
    if (input.shape().size() != port.shape.size()) fail("{}", shape_mismatch(program, port, input));
    if (input.data() == nullptr && (input.size() != 0 || input.shape().empty())) {
      fail("input '{}' has no data", port.name);
    }
    inputs[i] = &input;
  }
}

SizeTable solve_sizes(const Program& program, Inputs inputs) {
  SizeTable table{.dims = read_dims(program, inputs)};
  table.sizes.reserve(program.sizes.size());
  for (const Size& size : program.sizes) table.sizes.push_back(evaluate(size, table.dims, table.sizes));
  for (size_t i = 0; i < inputs.size(); ++i) check_extents(program, program.inputs[i], *inputs[i], table);
  return table;
}

const SizeTable& SizeCache::find_or_solve(const Program& program, Inputs inputs) {
  auto entry = std::ranges::find_if(entries_, [&](const Entry& candidate) {
    return std::ranges::equal(candidate.shapes, inputs, {}, {}, &Array::shape);
  });
  if (entry == entries_.end()) {
    Entry solved{map(inputs, &Array::shape), solve_sizes(program, inputs)};
    if (entries_.size() == kCapacity) entries_.pop_back();
    entry = entries_.insert(entries_.end(), std::move(solved));
  }
  std::rotate(entries_.begin(), entry, entry + 1);
  return entries_.front().table;
}

}  // namespace kiln::runtime
