#include "onnx/importer.h"

#include <unordered_map>
#include <unordered_set>

#include "onnx/input_shapes.h"
#include "onnx/node_order.h"
#include "onnx/operators.h"
#include "ops/check.h"
#include "support/containers.h"

namespace kiln::onnx {
namespace {

constexpr int64_t kOldestOpset = 7;
constexpr int64_t kNewestOpset = 29;

template <typename Action>
auto with_context(std::string_view context, const Action& action) {
  try {
    return action();
  } catch (const Error&) {
    rethrow_with_context(context);
  }
}

void check_operators(const std::vector<NodeProto>& nodes) {
  std::map<std::string, std::vector<const NodeProto*>> unsupported;
  for (const NodeProto& node : nodes) {
    if (find_importer(node) != nullptr) continue;
    unsupported[fmt::format("{}{}{}", node.domain, node.domain.empty() ? "" : ".", node.op_type)].push_back(
        &node);
  }
  if (unsupported.empty()) return;
  const auto descriptions = map(unsupported, [](const auto& entry) {
    const auto& [name, uses] = entry;
    const std::string others = uses.size() > 1 ? fmt::format(" and {} more", uses.size() - 1) : "";
    return fmt::format("{} (node '{}'{})", name, label_of(*uses.front()), others);
  });
  fail<UnsupportedError>("unsupported operators: {}", fmt::join(descriptions, ", "));
}

int64_t check_opset(const ModelProto& model) {
  if (!model.opset) fail("the model does not say which version of ONNX's operators it uses");
  if (*model.opset < kOldestOpset || *model.opset > kNewestOpset) {
    fail<UnsupportedError>("opset {} is not supported, only {} to {}", *model.opset, kOldestOpset,
                           kNewestOpset);
  }
  return *model.opset;
}

class GraphImporter {
 public:
  GraphImporter(const ModelProto& model, const Array& bytes, const ImportOptions& options)
      : graph_(model.graph), options_(options), opset_(check_opset(model)), tensors_(bytes, options.folder) {
    for (const auto& [name, tensor] : graph_.initializers) {
      if (!initializers_.emplace(name, tensor).second) fail("'{}' is defined twice", name);
    }
  }

  Graph import() && {
    import_inputs();
    for (const NodeProto* node : execution_order(graph_.nodes)) import_node(*node);
    import_outputs();
    return std::move(builder_).finish();
  }

 private:
  void define(std::string_view name, const Tensor& value) {
    if (initializers_.contains(name) || !values_.emplace(name, value).second) {
      fail("'{}' is defined twice", name);
    }
  }

  // An initializer is decoded when it is first read, so one that nothing reads may be of any type.
  Tensor value(std::string_view name) {
    if (const auto known = values_.find(name); known != values_.end()) return known->second;
    const auto initializer = initializers_.find(name);
    if (initializer == initializers_.end()) fail("nothing defines '{}'", name);
    Array data = with_context(fmt::format("initializer '{}'", name),
                              [&] { return tensors_.read(initializer->second); });
    return values_[name] = builder_.constant(std::string(name), std::move(data));
  }

  // Older exporters list every initializer as an input too. Those are constants here.
  void import_inputs() {
    const auto inputs =
        filter(graph_.inputs, [&](const ValueInfo& input) { return !initializers_.contains(input.name); });
    const auto dtypes = map(inputs, [](const ValueInfo& input) {
      if (input.element_type == 0) fail<UnsupportedError>("input '{}' is not a tensor", input.name);
      return with_context(fmt::format("input '{}'", input.name),
                          [&] { return element_type(input.element_type); });
    });
    const std::vector<Shape> shapes = input_shapes(inputs, options_);
    for (size_t i = 0; i < inputs.size(); ++i) {
      define(inputs[i].name, builder_.input(std::string(inputs[i].name), shapes[i], dtypes[i]));
    }
  }

  void import_node(const NodeProto& proto) {
    const std::string context = fmt::format("node '{}' ({})", label_of(proto), proto.op_type);
    const ops::DeferredChecks checks([&](const Expr& condition, const std::string& message) {
      builder_.require(condition, fmt::format("{}: {}", context, message));
    });
    with_context(context, [&] {
      const auto inputs =
          map(proto.inputs, [&](std::string_view name) { return name.empty() ? Tensor() : value(name); });
      Node node(proto, inputs, opset_, builder_, tensors_);
      const Outputs outputs = (*find_importer(proto))(node);
      node.check_all_used();
      define_outputs(proto, outputs);
    });
  }

  void define_outputs(const NodeProto& proto, const Outputs& outputs) {
    std::vector<std::string_view> names;
    std::vector<Tensor> results;
    for (size_t i = 0; i < proto.outputs.size(); ++i) {
      if (proto.outputs[i].empty()) continue;
      if (i >= outputs.size()) {
        fail<UnsupportedError>("output {} ('{}') is not supported", i, proto.outputs[i]);
      }
      names.push_back(proto.outputs[i]);
      results.push_back(outputs[i]);
    }
    const std::vector<Tensor> added = builder_.add(results, label_of(proto));
    for (size_t i = 0; i < names.size(); ++i) define(names[i], added[i]);
  }

  // Declared shapes are not compared: after an edit of a model they are often stale.
  void import_outputs() {
    if (graph_.outputs.empty()) fail("the model has no outputs");
    std::unordered_set<std::string_view> seen;
    for (const ValueInfo& output : graph_.outputs) {
      if (!seen.insert(output.name).second) continue;
      with_context(fmt::format("output '{}'", output.name), [&] {
        const Tensor result = value(output.name);
        if (output.element_type != 0 && element_type(output.element_type) != result.dtype()) {
          fail("it is declared as {}, but is {}", to_string(element_type(output.element_type)),
               to_string(result.dtype()));
        }
        builder_.output(std::string(output.name), result);
      });
    }
  }

  const GraphProto& graph_;
  const ImportOptions& options_;
  int64_t opset_;
  TensorReader tensors_;
  GraphBuilder builder_;
  std::unordered_map<std::string_view, EncodedTensor> initializers_;
  std::unordered_map<std::string_view, Tensor> values_;
};

}  // namespace

Graph import_model(const Array& bytes, const ImportOptions& options) {
  return with_context(options.source, [&] {
    const ModelProto model = decode_model(bytes);
    check_operators(model.graph.nodes);
    return GraphImporter(model, bytes, options).import();
  });
}

}  // namespace kiln::onnx
