// How a node comes by an input that decides a size or an axis. Each element is traced back through small maps
// to where it comes from. For the target of a Reshape:
//
//     Concat(Shape(x)[0], -1)           constants and shapes    It is known when compiling.
//     an int64 input of 2 elements      a setting               The model is specialised on that input.
//     Concat(ReduceSum(mask), 3)        data                    Each run reads it into a new dimension.
//
// An axis, a step or a scale cannot be read by a run, so in the last case it is unsupported.
#include "arith/analyzer.h"
#include "graph/draft/control_flow.h"
#include "onnx/node.h"
#include "onnx/scope.h"
#include "ops/check.h"
#include "support/containers.h"
#include "support/limits.h"

namespace kiln::onnx {
namespace {

constexpr int64_t kLongestList = GraphDraft::kMaxTracked;

/// A number or a short list, as opposed to data.
bool is_short_list(const Buffer& buffer) {
  const auto count = element_count(buffer.shape()).as_int();
  return buffer.rank() <= 1 && count && *count <= kLongestList;
}

bool is_integer_list(const Buffer& buffer) { return is_short_list(buffer) && !is_float(buffer.dtype()); }

/// A vector of symbolic length, which is how exporters declare a shape of unknown rank.
bool is_open_list(const Buffer& buffer) { return buffer.rank() == 1 && !is_const(buffer.shape()[0]); }

std::vector<Buffer> buffers_read(const std::vector<Expr>& values) {
  std::vector<Buffer> buffers;
  for (const Expr& value : values) {
    for (const Expr& element : loads_of(value)) append_unique(buffers, element->buffer());
  }
  return buffers;
}

[[noreturn]] void ask_for(const std::vector<Buffer>& inputs) {
  const std::vector<std::string> names = map(inputs, [](const Buffer& input) { return input.name(); });
  const auto flags = map(inputs, [](const Buffer& input) {
    return fmt::format("--value {}={}", input.name(),
                       is_int(element_count(input.shape()), 1) ? "1" : "1,2,3");
  });
  throw NeedsInputsError(
      fmt::format(
          "a shape or an axis depends on the value of input '{}', which must be known when compiling\n"
          "  hint: give it as in {}, or name an .npy file; in Python and C++, the option is 'values'",
          fmt::join(names, "' and input '"), fmt::join(flags, " ")),
      {.values = names});
}

/// A load of each element, if they are few.
std::optional<std::vector<Expr>> few_loads(const Tensor& tensor) {
  const auto count = element_count(tensor.shape()).as_int();
  if (!count || *count > kLongestList) return std::nullopt;
  std::vector<Expr> loads;
  for (int64_t i = 0; i < *count; ++i) {
    loads.push_back(tensor(delinearize(int_constant(DType::I64, i), tensor.shape())));
  }
  return loads;
}

}  // namespace

/// Has the model specialised on the inputs that `traced` reads, if all of them are settings and none is data.
/// A short list of integers is a setting. One of floats is so only if the node takes it directly, as Resize
/// takes its scales.
void Node::ask_for_settings(const std::vector<Expr>& traced) {
  const std::vector<Buffer> read = buffers_read(traced);
  const auto is_operand = [&](const Buffer& buffer) {
    return std::ranges::any_of(inputs_, [&](const Value& own) {
      return own.as<Tensor>() != nullptr && *own.as<Tensor>() == buffer;
    });
  };
  const auto is_setting = [&](const Buffer& buffer) {
    if (!draft_->is_model_input(buffer)) return false;
    return is_operand(buffer) ? is_short_list(buffer) : is_integer_list(buffer);
  };
  if (!read.empty() && std::ranges::all_of(read, is_setting)) ask_for(read);
}

void Node::settle_length(size_t index, int64_t length) {
  const Tensor list = input(index);
  if (!is_open_list(list)) return;
  ops::check_shape(list, {length}, fmt::format("'{}'", proto_.inputs[index]));
  inputs_[index] = add(compute({length}, list, list.name()));
}

/// An input that is a list, with a constant length. No option can fix a length that comes from data, such as
/// that of a slice of one element or none. So the node is imported for each length, up to one more than the
/// rank of its first input. A length that follows from the shapes of inputs is left open, so that the caller
/// asks for those.
Tensor Node::list_input(size_t index) {
  const Tensor list = input(index);
  if (!is_open_list(list) || !draft_->inputs_deciding(list.shape()[0]).empty()) return list;
  const Expr& length = list.shape()[0];
  int64_t tried = std::max<int64_t>(Analyzer().range(simplify(length)).min, 0);
  const int64_t longest = std::max(tried, std::ssize(input(0).shape())) + 1;
  while (tried < longest && !decide(length <= tried)) ++tried;
  settle_length(index, tried);
  return input(index);
}

std::vector<Expr> Node::known_values(size_t index) {
  const Tensor tensor = list_input(index);
  if (const auto count = element_count(tensor.shape()).as_int(); count > limits::kListLength) {
    fail<UnsupportedError>("'{}' is a list of {} values, and the limit is {}", proto_.inputs[index], *count,
                           limits::kListLength);
  }
  if (auto elements = draft_->elements(tensor)) return *std::move(elements);
  const auto loads = few_loads(tensor);
  if (loads) {
    std::vector<Expr> traced = map(*loads, [&](const Expr& element) { return draft_->trace(element); });
    const std::vector<Buffer> read = buffers_read(traced);
    if (read.empty()) return traced;
    const auto is_short_input = [&](const Buffer& buffer) {
      return draft_->is_model_input(buffer) && is_short_list(buffer);
    };
    if (std::ranges::all_of(read, is_short_input)) ask_for(read);
  }
  // The elements cannot be had. What remains is to find the option, if any, that would supply them.
  const std::vector<Buffer> sources = draft_->inputs_behind(tensor);
  const auto is_setting = [&](const Buffer& source) {
    return is_integer_list(source) ||
           (!loads && is_open_list(source) && (source == tensor || is_integer(source.dtype())));
  };
  if (!sources.empty() && std::ranges::all_of(sources, is_setting)) ask_for(sources);
  if (const Expr length = element_count(tensor.shape()); !draft_->inputs_deciding(length).empty()) {
    ops::fixed(length, fmt::format("the length of '{}'", proto_.inputs[index]));
  }
  fail<UnsupportedError>("'{}' must be known when compiling, but its {} is known only at run time",
                         proto_.inputs[index], loads ? "value" : "length");
}

std::vector<Expr> Node::values(size_t index) {
  const Tensor tensor = list_input(index);
  const auto loads = is_integer(tensor.dtype()) ? few_loads(tensor) : std::nullopt;
  if (!loads) return known_values(index);
  const auto traced = map(*loads, [&](const Expr& element) { return draft_->trace(element); });
  ask_for_settings(traced);
  std::vector<Expr> sizes;
  for (size_t i = 0; i < traced.size(); ++i) {
    sizes.push_back(is_size(traced[i]) ? traced[i] : cast(tensor.dtype(), read_integer((*loads)[i])));
  }
  return sizes;
}

Expr Node::value(size_t index) {
  check_single(index);
  return values(index).front();
}

Shape Node::extents(size_t index) {
  check_integers(index);
  return map(values(index), [](const Expr& value) { return simplify(cast(DType::I64, value)); });
}

Ints Node::ints(size_t index) {
  check_integers(index);
  const std::string name = fmt::format("'{}'", proto_.inputs[index]);
  return map(known_values(index), [&](const Expr& value) {
    const Expr number = draft_->settled(simplify(cast(DType::I64, value)));
    return ops::fixed(number, name).as_int().value();
  });
}

Expr Node::trace(const Expr& value) {
  return draft_->trace(add(compute({}, [&](const Indices&) { return value; }, "value"))(Indices()));
}

Expr Node::size(const Expr& value, int64_t most) {
  ask_for_settings({trace(value)});
  return read_size(value, most);
}

Expr Node::read_size(const Expr& value, int64_t most) { return draft_->read_size(value, 0, most, label_); }

Expr Node::read_truth(const Expr& condition) { return read_size(cast(DType::I64, condition), 1) != 0; }

ops::CountReader Node::count_reader() {
  return [this](const Expr& count, const Expr& most) {
    return read_size(count, std::min(Analyzer().range(simplify(most)).max, kLargestSize));
  };
}

// Exporters write the ends of int64 for "no limit", on which the arithmetic of sizes would overflow.
Expr Node::read_integer(const Expr& value) {
  const Expr clamped = min(max(cast(DType::I64, value), -kEndless), kEndless);
  return draft_->read_size(clamped, -kEndless, kEndless, label_);
}

}  // namespace kiln::onnx
