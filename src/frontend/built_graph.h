#pragma once

#include <functional>
#include <map>
#include <string>
#include <vector>

#include "frontend/source.h"
#include "graph/draft/draft.h"

namespace kiln {

/// What a `GraphBuilder` has been given. Each compile drafts a graph from that, as the ONNX importer does
/// from its nodes.
class BuiltGraph : public Source {
 public:
  using Step = std::function<void(GraphDraft&, const CompileOptions&)>;

  explicit BuiltGraph(bool trusts_sizes) : trusts_sizes_(trusts_sizes) {}

  void add_input(const Tensor& input);
  void add_state(const Tensor& input, const Array& first_value);
  void add_update(const Tensor& state, const Tensor& next);
  /// With no `origin`, each stage is its own.
  void add_work(const Tensor& result, const std::optional<std::string>& origin);
  /// The same under a name, by which `kiln check` can then ask for the results.
  void add_node(const std::string& name, const std::vector<Tensor>& results);
  /// `result`, if there is one, is a placeholder that the step defines.
  void add_step(Step step, const Tensor& result = {});
  void add_output(const std::string& name, const Tensor& result);

  Graph to_graph(const CompileOptions& options, const std::vector<std::string>& outputs) const override;
  Outline outline() const override;

 private:
  bool trusts_sizes_;
  std::vector<Tensor> inputs_;
  std::vector<Expr> dims_;
  std::vector<Step> steps_;
  std::vector<Port> outputs_;
  std::map<std::string, DeclaredState> states_;
  BufferSet known_;

  std::vector<NodeOutline> nodes_;
  /// The results of nodes, both ways.
  std::map<std::string, Buffer> values_;
  BufferMap<std::string> value_names_;
  /// Those that have been read since the last node.
  std::vector<std::string> values_read_;
};

}  // namespace kiln
