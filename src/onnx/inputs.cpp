#include "onnx/input_shapes.h"
#include "onnx/input_values.h"
#include "onnx/ports.h"
#include "ops/check.h"
#include "ops/views/view.h"
#include "support/containers.h"

namespace kiln::onnx {
namespace {

/// The inputs that the compiled model takes, or is given values for. The others go to `defaults`.
std::vector<ValueInfo> choose_inputs(const ModelProto& model, const CompileOptions& options,
                                     std::vector<std::string>& defaults) {
  std::vector<ValueInfo> inputs = fed_inputs(model.graph);
  const std::vector<ValueInfo> with_defaults = inputs_with_defaults(model);
  for (const std::string& name : options.override) {
    if (std::ranges::find(with_defaults, name, &ValueInfo::name) != with_defaults.end()) continue;
    fail("there is no input '{}' with a default value to override", name);
  }
  for (const ValueInfo& input : with_defaults) {
    const std::string name(input.name);
    if (options.override.contains(name) || options.values.contains(name)) {
      inputs.push_back(input);
    } else {
      defaults.push_back(name);
    }
  }
  return inputs;
}

DType type_of(const ValueInfo& input) {
  if (input.element_type == 0) {
    fail<UnsupportedError>("input '{}' is not a tensor, a sequence of tensors, or an optional one of those",
                           input.name);
  }
  return with_context(fmt::format("input '{}'", input.name),
                      [&] { return element_type(input.element_type); });
}

/// Declares the tensor in which a sequence or an optional arrives. ONNX Runtime holds a sequence's elements
/// to no shape, and the stand-in for an absent optional has no sizes to share.
void declare_as_tensor(ValueInfo& input, CompileOptions& options) {
  const std::string name(input.name);
  if (input.is_optional) options.separate.insert(name);
  if (!input.is_sequence || !input.shape) return;
  const auto given = options.shapes.find(name);
  input.shape.emplace(given != options.shapes.end() ? given->second.size() : input.shape->size() + 1);
}

/// The options may name the dimensions of a sequence's elements or of a default, which then have no use.
void drop_idle_dims(const std::vector<ValueInfo>& declared, const std::vector<ValueInfo>& kept,
                    CompileOptions& options) {
  const auto has = [](const std::vector<ValueInfo>& inputs, std::string_view name) {
    return std::ranges::any_of(inputs, [&](const ValueInfo& input) {
      return input.shape && contains(map(*input.shape, &Dimension::name), name);
    });
  };
  std::erase_if(options.dims,
                [&](const auto& entry) { return has(declared, entry.first) && !has(kept, entry.first); });
}

/// The tensors in which one input arrives. `shapes` is defined for a sequence, and `presence` for an
/// optional.
struct Arrival {
  Tensor data;
  Tensor shapes;
  Tensor presence;
};

Arrival add_tensors(GraphDraft& draft, const ValueInfo& input, const Shape& shape,
                    const CompileOptions& options) {
  const std::string name(input.name);
  Arrival arrival{options.values.contains(name) ? draft.constant(name, options.values.at(name))
                                                : draft.input(placeholder(shape, type_of(input), name))};
  if (input.is_sequence) {
    ops::check_min_rank(arrival.data, 1, fmt::format("the tensor that holds the sequence '{}'", name));
    arrival.shapes = draft.input(placeholder({shape[0], shape.size() - 1}, DType::I64, shapes_name(name)));
  }
  if (input.is_optional) arrival.presence = draft.input(placeholder({}, DType::Bool, presence_name(name)));
  return arrival;
}

/// Kernels index `padded` by the extents in `shapes`, which the caller supplies, so each run first checks
/// that they fit.
ops::Ragged as_sequence(GraphDraft& draft, const Tensor& padded, const Tensor& shapes) {
  const size_t rank = padded.rank() - 1;
  const auto is_wrong = [&](const Indices& at) {
    Expr fits = false;
    for (size_t axis = 0; axis < rank; ++axis)
      fits = fits | ((at[1] == axis) & (shapes(at) <= padded.shape()[axis + 1]));
    return cast(DType::I64, (shapes(at) < 0) | ~fits);
  };
  const Tensor faults = ops::reduce_sum(compute(shapes.shape(), is_wrong, "fault"), {0, 1});
  draft.require({draft.read_size(min(faults(Indices()), 1), 0, 1, padded.name()) == 0,
                 Message("input '{}' has an extent that does not fit the shape {} of input '{}'",
                         shapes.name(), padded.shape(), padded.name())});
  return {padded, shapes, std::vector(rank, false), rank};
}

Value to_value(GraphDraft& draft, const Arrival& arrival) {
  const auto& [data, shapes, presence] = arrival;
  Value value = shapes.defined() ? Value(as_sequence(draft, data, shapes)) : data;
  if (!presence.defined()) return value;
  const Expr is_present = draft.read_size(cast(DType::I64, presence(Indices())), 0, 1, data.name()) != 0;
  return Choice{{is_present, value}, {~is_present, Nothing()}};
}

}  // namespace

std::vector<std::string> import_inputs(const ModelProto& model, CompileOptions options, GraphScope& scope) {
  std::vector<std::string> defaults;
  std::vector<ValueInfo> inputs = choose_inputs(model, options, defaults);
  for (ValueInfo& input : inputs) {
    const DType dtype = type_of(input);
    declare_as_tensor(input, options);
    const auto value = options.values.find(std::string(input.name));
    if (value != options.values.end()) value->second = conform_value(value->second, input, dtype);
  }
  drop_idle_dims(model.graph.inputs, inputs, options);
  for (const auto& [name, value] : options.values) options.shapes[name] = value.shape();

  // The inputs of a branch that is not taken are stand-ins of any size, as the cache of a merged decoder is
  // on its first step. Their formulas do not hold.
  const bool trusts_formulas = !contains(map(model.graph.nodes, &NodeProto::op_type), "If");
  const std::vector<Shape> shapes = input_shapes(inputs, options, trusts_formulas);
  // A draft takes all its inputs before anything else.
  std::vector<Arrival> arrivals;
  for (size_t i = 0; i < inputs.size(); ++i)
    arrivals.push_back(add_tensors(scope.draft(), inputs[i], shapes[i], options));
  for (size_t i = 0; i < inputs.size(); ++i)
    scope.define_input(inputs[i].name, to_value(scope.draft(), arrivals[i]));
  return defaults;
}

}  // namespace kiln::onnx
