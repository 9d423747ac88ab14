#include "onnx/refusals.h"

#include <set>

#include "onnx/functions.h"
#include "onnx/node_order.h"
#include "onnx/operators.h"
#include "support/containers.h"

namespace kiln::onnx {
namespace {

/// The unknown operators and the uses of strings among the live nodes of a model, its subgraphs and its
/// functions.
struct Survey {
  std::vector<const NodeProto*> unknown;
  /// Such as "input 'text'".
  std::vector<std::string> strings;

  Survey(const ModelProto& model, Branches branches) {
    for (const ValueInfo& input : fed_inputs(model.graph)) note_type("input", input.name, input.element_type);
    for (const ValueInfo& output : model.graph.outputs) note_type("output", output.name, output.element_type);
    std::vector<const GraphProto*> graphs = {&model.graph};
    std::set<const FunctionProto*> called;
    for (size_t i = 0; i < graphs.size(); ++i) {
      const GraphProto& graph = *graphs[i];
      std::set<std::string_view> read;
      for (const NodeProto* node : live_nodes(graph.nodes, graph.outputs)) {
        read.insert(node->inputs.begin(), node->inputs.end());
        if (makes_strings(*node)) strings.push_back(fmt::format("node '{}'", label_of(*node)));
        if (branches == Branches::Enter || node->op_type != "If") append(graphs, subgraphs_of(*node));
        if (find_importer(*node) != nullptr) continue;
        const FunctionProto* function = find_function(model, *node);
        if (function == nullptr) unknown.push_back(node);
        if (function != nullptr && called.insert(function).second) graphs.push_back(&function->body);
      }
      for (const auto& [name, tensor] : graph.initializers) {
        if (read.contains(name)) note_type("initializer", name, type_code(tensor));
      }
    }
  }

  void note_type(std::string_view role, std::string_view name, int64_t type) {
    if (type == kStringType) strings.push_back(fmt::format("{} '{}'", role, name));
  }

  static bool makes_strings(const NodeProto& node) {
    return std::ranges::any_of(node.attributes, [&](const Attribute& attribute) {
      if (const auto* tensor = std::get_if<EncodedTensor>(&attribute.value))
        return type_code(*tensor) == kStringType;
      const auto* number = std::get_if<int64_t>(&attribute.value);
      if (node.op_type == "Cast")
        return attribute.name == "to" && number != nullptr && *number == kStringType;
      return node.op_type == "Constant" && attribute.name.starts_with("value_string");
    });
  }
};

std::string and_more(size_t count) { return count > 1 ? fmt::format(" and {} more", count - 1) : ""; }

/// "LSTM (node 'a' and 2 more), ..."
std::string list_operators(const std::vector<const NodeProto*>& nodes) {
  std::map<std::string, std::vector<const NodeProto*>> by_operator;
  for (const NodeProto* node : nodes) by_operator[operator_of(*node)].push_back(node);
  const auto entries = map(by_operator, [](const auto& entry) {
    const auto& [name, uses] = entry;
    return fmt::format("{} (node '{}'{})", name, label_of(*uses.front()), and_more(uses.size()));
  });
  return fmt::format("{}", fmt::join(entries, ", "));
}

std::optional<std::string> opset_fault(int64_t opset) {
  if (kOldestOpset <= opset && opset <= kNewestOpset) return std::nullopt;
  return fmt::format(
      "opset {} is not supported, only {} to {}\n  hint: convert the model, as with "
      "onnx.version_converter.convert_version(model, {})",
      opset, kOldestOpset, kNewestOpset, opset < kOldestOpset ? 13 : kNewestOpset);
}

void refuse(const ModelProto& model, const Survey& survey) {
  std::vector<std::string> faults;
  if (const auto fault = model.opset ? opset_fault(*model.opset) : std::nullopt) faults.push_back(*fault);
  const auto is_classical = [](const NodeProto* node) { return node->domain == "ai.onnx.ml"; };
  if (const auto others = filter(survey.unknown, std::not_fn(is_classical)); !others.empty()) {
    faults.push_back(
        fmt::format("unsupported operators: {}\n  hint: export the model without them, or give each a "
                    "function in it, made of ONNX's own",
                    list_operators(others)));
  }
  if (const auto classical = filter(survey.unknown, is_classical); !classical.empty()) {
    faults.push_back(
        fmt::format("classical machine learning is not supported: {}\n  hint: Hummingbird turns such models "
                    "into tensor operators; for a ZipMap, export with zipmap=False",
                    list_operators(classical)));
  }
  if (!survey.strings.empty()) {
    faults.push_back(
        fmt::format("strings are not supported: {}{}\n  hint: handle the text outside, and cut out the "
                    "numeric part with onnx.utils.extract_model",
                    survey.strings.front(), and_more(survey.strings.size())));
  }
  if (!faults.empty()) fail<UnsupportedError>("{}", fmt::join(faults, "\n"));
}

}  // namespace

void check_opset(int64_t opset) {
  if (const auto fault = opset_fault(opset)) fail<UnsupportedError>("{}", *fault);
}

void refuse_what_is_lacking(const ModelProto& model) {
  const Survey certain(model, Branches::Skip);
  // If the model is refused anyway, the message may as well list what its branches lack.
  const bool is_lost = !certain.unknown.empty() || !certain.strings.empty();
  refuse(model, is_lost ? Survey(model, Branches::Enter) : certain);
}

void refuse_unknown(const ModelProto& model, const NodeProto& node) {
  Survey survey(model, Branches::Enter);
  // A survey misses the nodes of a graph that is passed to a function as an attribute.
  if (survey.unknown.empty()) survey.unknown = {&node};
  refuse(model, survey);
  KILN_UNREACHABLE();
}

std::vector<const NodeProto*> unknown_nodes(const ModelProto& model, Branches branches) {
  return Survey(model, branches).unknown;
}

std::string describe_unknown(const NodeProto& node) {
  return fmt::format("node '{}' ({}): the operator is not supported", label_of(node), operator_of(node));
}

}  // namespace kiln::onnx
