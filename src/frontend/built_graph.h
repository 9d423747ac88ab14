#pragma once

#include <functional>
#include <map>
#include <string>
#include <vector>

#include "frontend/source.h"
#include "graph/draft/draft.h"

namespace kiln {

/// The source behind a `GraphBuilder`. It records the builder's calls as steps, and each compile replays them
/// into a fresh `GraphDraft`, as the ONNX importer does with its nodes.
class BuiltGraph : public Source {
 public:
  using Step = std::function<void(GraphDraft&, const CompileOptions&)>;

  explicit BuiltGraph(bool trusts_sizes) : trusts_sizes_(trusts_sizes) {}

  void add_input(const Tensor& input);
  void add_state(const Tensor& input, const Array& first_value);
  void add_update(const Tensor& state, const Tensor& next);
  /// Adds the stages behind `result`. Profiles name them after `origin`, or else each after its own output.
  void add_work(const Tensor& result, const std::optional<std::string>& origin);
  /// Adds the stages behind `results` as one node of the outline, so that `kiln check` can ask for them.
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
  /// Every tensor that is an input, or that a step defines.
  BufferSet known_;

  std::vector<NodeOutline> nodes_;
  /// The results of nodes by name, and their names by result.
  std::map<std::string, Buffer> values_;
  BufferMap<std::string> value_names_;
  /// The results that have been read since the last node was added. They are what the next node reads.
  std::vector<std::string> values_read_;
};

}  // namespace kiln
