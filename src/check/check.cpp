#include "check/check.h"

#include <map>
#include <set>

#include "check/rounded_values.h"
#include "driver/compile.h"
#include "graph/interpret.h"
#include "support/containers.h"
#include "support/error.h"

namespace kiln {
namespace {

using Names = std::vector<std::string>;

class Checker {
 public:
  Checker(const Source& source, CompileOptions options, const Feeds& feeds, double tolerance)
      : source_(source),
        options_(std::move(options)),
        feeds_(feeds),
        tolerance_(tolerance),
        outline_(source.outline()) {
    options_.seed = options_.seed.value_or(0);
    for (size_t i = 0; i < outline_.nodes.size(); ++i) {
      for (const std::string& name : outline_.nodes[i].outputs) {
        values_.push_back(name);
        producers_.emplace(name, i);
      }
    }
    for (const DeclaredPort& output : outline_.outputs) append_unique(outputs_, output.name);
  }

  std::optional<Departure> run() {
    std::optional<Departure> found = first_departure(outputs_);
    if (!found) return std::nullopt;
    if (auto first = first_departure(values_)) return first;

    // To show every value is to fuse none, and that has hidden the fault. So look for the shortest beginning
    // of the model that has it.
    for (size_t good = 0, bad = outline_.nodes.size(); bad - good > 1;) {
      const size_t middle = (good + bad) / 2;
      const auto departure = first_departure(live_after(middle));
      if (departure) found = departure;
      (departure ? bad : good) = middle;
    }
    return found;
  }

 private:
  void expect(const Graph& graph, const std::vector<Array>& arrays) {
    for (size_t i = 0; i < graph.outputs.size(); ++i) expected_[graph.outputs[i].name] = arrays[i];
  }

  /// Compiles the model with these values as its outputs.
  std::optional<Departure> first_departure(const Names& names) {
    if (names.empty()) return std::nullopt;
    const Graph graph = source_.to_graph(options_, names);
    const RoundedValues rounded(graph);
    const std::vector<Array> actual = compile_graph(rounded.showing(), options_).run(feeds_);
    std::vector<Array> followed;
    const auto is_known = [&](const Port& output) { return expected_.contains(output.name); };
    if (!rounded.empty() || !std::ranges::all_of(graph.outputs, is_known)) {
      followed = interpret(rounded.following(actual), feeds_);
      expect(graph, followed);
    }
    for (size_t i = 0; i < graph.outputs.size(); ++i) {
      const std::string& name = graph.outputs[i].name;
      const auto difference = compare(actual[i], expected_.at(name), tolerance_);
      if (!difference) continue;
      if (!producers_.contains(name)) return Departure{name, "output", name, *difference};
      const NodeOutline& node = outline_.nodes[producers_.at(name)];
      return Departure{node.label, node.op_type, name, *difference};
    }
    const auto level = rounded.compare(actual, followed, tolerance_);
    if (!level) return std::nullopt;
    const auto node = std::ranges::find(outline_.nodes, level->node, &NodeOutline::label);
    if (node == outline_.nodes.end()) return Departure{level->node, "quantising", level->value, level->text};
    return Departure{node->label, node->op_type, node->outputs.front(), level->text};
  }

  /// The values of the first `count` nodes that the rest of the model reads.
  Names live_after(size_t count) const {
    std::set<std::string> read(outputs_.begin(), outputs_.end());
    for (const NodeOutline& node : std::span(outline_.nodes).subspan(count)) {
      read.insert(node.reads.begin(), node.reads.end());
    }
    return filter(
        values_, [&](const std::string& name) { return producers_.at(name) < count && read.contains(name); });
  }

  const Source& source_;
  CompileOptions options_;
  const Feeds& feeds_;
  double tolerance_;
  Outline outline_;
  Names outputs_;
  /// Every node's, in the order in which they are computed.
  Names values_;
  std::map<std::string, size_t> producers_;
  std::map<std::string, Array> expected_;
};

}  // namespace

double usual_tolerance(const Model& model, Precision precision) {
  constexpr double kForFloat32 = 1e-4;
  constexpr double kForFloat16 = 2e-2;
  const auto is_half = [](const PortInfo& port) { return is_float(port.dtype) && size_of(port.dtype) <= 2; };
  const bool has_halves = precision != Precision::Fp32 || std::ranges::any_of(model.inputs(), is_half) ||
                          std::ranges::any_of(model.outputs(), is_half);
  return has_halves ? kForFloat16 : kForFloat32;
}

double usual_tolerance(const Source& source, const Model& model, const CompileOptions& options) {
  constexpr double kForFlippedRoundings = 0.1;
  return rounds_under_control(source.to_graph(options, {})) ? kForFlippedRoundings
                                                            : usual_tolerance(model, options.precision);
}

std::vector<Array> interpret(const Source& source, Feeds feeds, CompileOptions options) {
  specialize(source, options, feeds);
  return interpret(source.to_graph(options, {}), feeds);
}

std::optional<Departure> find_departure(const Source& source, const CompileOptions& options,
                                        const Feeds& feeds, double tolerance) {
  return Checker(source, options, feeds, tolerance).run();
}

}  // namespace kiln
