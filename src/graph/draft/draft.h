#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "graph/control.h"

namespace kiln {

/// A graph that a front end is still writing, from tensor expressions, one operator at a time.
///
/// Small tensors that follow from constants and shapes alone are evaluated as they are added, from
/// their own definitions, so chains such as Shape, Gather, Concat leave nothing behind.
class GraphDraft {
 public:
  /// Room for any shape, list of pads or split, and little enough to cost nothing.
  static constexpr int64_t kMaxTracked = 256;

  /// The graph of a control stage is built inside the one that will hold it, and may read all that has.
  explicit GraphDraft(GraphDraft* outer = nullptr) : outer_(outer) {}

  // draft.cpp

  /// `buffer` is a placeholder.
  Tensor input(const Buffer& buffer);

  /// The data may be a view of a mapped file, at any alignment.
  Tensor constant(const std::string& name, Array data);
  /// The same for a placeholder that stands for it already.
  Tensor constant(const Buffer& buffer, Array data);

  /// Adds the stages behind `results`, which must lead back to this draft's tensors, and returns
  /// placeholders that stand for them. `origin` names the node in the user's model. What was defined before
  /// this draft began goes to the one around it.
  std::vector<Tensor> add(const std::vector<Tensor>& results, const std::string& origin);

  /// Adds one stage whose inputs the draft has, and whose origins are set.
  void add_stage(Stage stage);
  /// Adds a stage that the host runs.
  void add_control(std::vector<HostStep> steps, const std::vector<Buffer>& outputs,
                   const std::string& origin);

  /// The elements in row-major order, if they are known at compile time: constants, or expressions
  /// over symbolic dimensions.
  std::optional<std::vector<Expr>> elements(const Tensor& tensor);

  /// Fails now if the condition is false, and adds a check to each run unless it is proved.
  void require(Requirement requirement);

  /// Has each run read `fault`, an int64 scalar, into the dimension `found`, and then check the requirement.
  /// That waits for the device, so it is put off until the host must wait anyway.
  void require_of_data(const Tensor& fault, const Expr& found, Requirement requirement);

  /// Returns true only the first time that it is given a condition, so that all layers share one check.
  bool is_unchecked(const Expr& condition);

  /// Makes the graph write `tensor` to `destination`, whatever shape that has elsewhere.
  /// `rank` is as in `Port`.
  void output(const Buffer& destination, const Tensor& tensor, const Expr& rank = {});

  Graph finish() &&;

  /// The dimension that each run of the model draws at random.
  Expr random_key();

  // facts.cpp

  /// The condition, which is on dimensions, holds wherever the rest of this graph runs.
  void assume(const Expr& condition);
  /// Whether a condition holds, if what has been assumed here and further out tells.
  std::optional<bool> truth_of(const Expr& condition) const;
  /// The size, with each `select` resolved that those facts decide.
  Expr settled(const Expr& size) const;
  /// The same for the extents of a tensor that has been added, and for its elements if they are known.
  Tensor settled(const Tensor& tensor);

  // sizes.cpp

  /// Follows each element that `value` reads back through small maps, and puts in what is known of it. The
  /// result shows where a value such as a Reshape's target comes from: it is a constant or a formula of
  /// dimensions, or it still reads inputs of the model, or it reads computed data.
  Expr trace(const Expr& value);

  /// An element of a tensor that has been added, with the maps behind it written out. Nothing, if that would
  /// be a long formula.
  std::optional<Expr> unfold(const Expr& element);

  /// The data of a tensor that follows from constants alone, and otherwise null.
  const Array* fixed_data(const Tensor& tensor);

  /// The model's inputs that a tensor depends on.
  std::vector<Buffer> inputs_behind(const Tensor& tensor);
  bool is_model_input(const Buffer& buffer) const;
  /// The model's inputs whose shapes would decide a size. None, if it depends on data too.
  std::vector<Buffer> inputs_deciding(const Expr& size) const;

  /// An int64 tensor expression as a size. Unless it is one already, that is a new dimension in [min, max],
  /// which each run reads here.
  Expr read_size(const Expr& value, int64_t min, int64_t max, const std::string& origin);

  /// Has each run read an int64 scalar, which has been added, into a dimension that nothing else sets.
  void read_into(const Expr& size, const Tensor& scalar, const std::string& origin);

  /// A name for a new dimension. A port's shape may show it, so no two are the same.
  std::string size_name(const std::string& origin);

 private:
  /// A value whose formula is larger, or that lies behind more stages, is computed by each run instead.
  static constexpr int kLargestTracked = 1000;
  static constexpr int kLongestTrace = 200;
  static constexpr int kLongestUnfolding = 24;

  struct Definition {
    GraphDraft* owner;
    /// None for an input or a constant.
    std::optional<size_t> stage;
    /// It follows from constants alone.
    bool is_fixed = false;
    /// No pass changes its type or layout.
    bool is_port = false;
    int64_t order = next_id();
  };

  // draft.cpp

  void append_stage(Stage stage);
  void append_data_checks();
  const Definition* find_definition(const Buffer& buffer) const;
  const Stage* producer(const Buffer& buffer) const;
  std::optional<std::vector<Expr>> evaluate(const Stage& stage);
  const std::vector<Expr>* find_elements(const Buffer& buffer, int64_t most);
  Expr read_known(const Expr& node);

  // nesting.cpp
  Buffer as_port(const Buffer& buffer);
  void capture_outer_tensors();
  Buffer capture(const Buffer& buffer, BufferMap<Buffer>& captured);
  void capture_alone(const Buffer& buffer, BufferMap<Buffer>& captured);
  Stage with_captures(Stage stage, BufferMap<Buffer>& captured);

  // sizes.cpp
  std::vector<Buffer> tensors_behind(const Buffer& buffer) const;
  const Array& folded(const Buffer& buffer);
  Expr trace_load(const Expr& element);

  GraphDraft* outer_;
  /// Dimensions that are older than this identity are known when the graph begins.
  int64_t beginning_ = next_id();
  Graph graph_;
  BufferMap<Definition> definitions_;
  BufferMap<std::vector<Expr>> known_;
  BufferMap<Array> folded_;
  BufferMap<Buffer> ports_;
  std::vector<Expr> required_;
  std::vector<Expr> facts_;
  /// The checks of data that have been put off until the host must wait anyway.
  std::vector<HostStep> data_checks_;
  ExprMap<Expr> traces_;
  int trace_length_ = 0;
  ExprMap<Expr> sizes_;
  /// The dimensions that runs read here. A front end may have made them before the draft began.
  std::vector<Expr> read_sizes_;
  std::map<std::string, int> sizes_by_origin_;
};

}  // namespace kiln
