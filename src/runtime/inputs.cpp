#include "runtime/inputs.h"

#include <algorithm>

#include "runtime/sizes.h"
#include "support/containers.h"
#include "support/error.h"
#include "support/error_kinds.h"

namespace kiln::runtime {
namespace {

bool is_state(const Program& program, std::string_view name) {
  return std::ranges::any_of(program.states, [&](const State& state) { return state.input.name == name; });
}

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
    if (is_state(program, feed.first)) {
      fail("input '{}' is state, which a stream holds, so it is not fed\n  hint: set the stream's state",
           feed.first);
    }
    if (std::ranges::find(program.inputs, feed.first, &Port::name) == program.inputs.end()) {
      fail("the model has no input '{}'; {}", feed.first, list_inputs(program));
    }
  }
}

void check_array(const Program& program, std::string_view role, const Port& port, const Array& given) {
  if (given.dtype() != port.dtype) {
    fail<ArgumentError>("{} '{}' must be {}, but is {}", role, port.name, to_string(port.dtype),
                        to_string(given.dtype()));
  }
  if (given.shape().size() != port.shape.size()) {
    fail<ArgumentError>("{}", shape_mismatch(program, role, port, given.shape()));
  }
  if (given.data() == nullptr && (given.size() != 0 || given.shape().empty())) {
    fail<ArgumentError>("{} '{}' has no data", role, port.name);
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
    check_array(program, "input", port, feed->second);
    inputs[i] = &feed->second;
  }
}

std::vector<const Array*> match_state(const Program& program, const Feeds& values) {
  for (const auto& [name, value] : values) {
    if (!is_state(program, name)) fail<ArgumentError>("the model has no state '{}'", name);
    if (value.cuda_device()) fail<ArgumentError>("the value of state '{}' must be in host memory", name);
  }
  const auto fixed = fixed_sizes(program);
  return map(program.states, [&](const State& state) {
    const Port& port = state.input;
    if (!values.contains(port.name)) fail<ArgumentError>("state '{}' is missing", port.name);
    const Array& value = values.at(port.name);
    check_array(program, "state", port, value);
    const auto fits = [&](int64_t extent, SizeId size) { return extent == fixed[size].value_or(extent); };
    if (!std::ranges::equal(value.shape(), port.shape, fits)) {
      fail<ArgumentError>("{}", shape_mismatch(program, "state", port, value.shape()));
    }
    return &value;
  });
}

std::string shape_mismatch(const Program& program, std::string_view role, const Port& port,
                           std::span<const int64_t> shape) {
  const auto expected = map(port.shape, [&](SizeId extent) { return size_to_string(program, extent); });
  return fmt::format("{} '{}' must have the shape [{}], but has [{}]", role, port.name,
                     fmt::join(expected, ", "), fmt::join(shape, ", "));
}

}  // namespace kiln::runtime
