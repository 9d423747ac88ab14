#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "compute/stage.h"
#include "graph/storage.h"
#include "ir/message.h"
#include "kiln/array.h"

namespace kiln {

/// An input or output of a model.
struct Port {
  std::string name;
  Buffer buffer;
  /// Defined only for an output whose rank a run decides. The buffer's axes beyond that rank have extent 1.
  Expr rank;
};

/// A port for each buffer, under the buffer's name.
std::vector<Port> ports_of(const std::vector<Buffer>& buffers);

/// A condition on symbolic dimensions that is checked before each run.
struct Requirement {
  Expr condition;
  Message message;
};

/// An input of the model that a stream holds from run to run. The fields are those of `runtime::State`.
struct State {
  Port input;
  std::string output;
  Shape first_shape;
  /// What the graph has among its inputs instead: the state as it lies in memory.
  Buffer stored;
  std::optional<size_t> axis;
  bool grows = false;
  /// Absent for zeros.
  std::optional<Array> first_value;
};

/// An input that the model itself makes state, whatever the options say.
struct DeclaredState {
  std::string output;
  /// Absent for zeros.
  std::optional<Array> first_value;
};

/// A model as a list of compute definitions in an order that can run. Passes see no operator names:
/// only what each stage reads and computes. graph/verify.h checks what the comments here promise.
struct Graph {
  std::vector<Port> inputs;
  /// Each is written by a stage of its own, and read by none.
  std::vector<Port> outputs;
  std::vector<Stage> stages;
  BufferMap<Array> constants;
  std::vector<Requirement> requirements;
  /// A dimension that each run draws at random, if the graph or one inside it needs that.
  Expr random_key;
  /// The names of constants that the model would have let its caller replace.
  std::vector<std::string> defaults;
  /// The tensors that are computed for control stages to read. Each is written by a stage of its own.
  std::vector<Buffer> operands;
  /// The tensors that lie in the memory of another. Before `share_storage`, those are only rows of a loop's
  /// stack or of a state.
  StorageTable storage;
  /// Whether constants are folded. A tensor program turns this off, since its author wants that work run.
  bool folds = true;
  /// By the names of their inputs, until `keep_state` has made `states` of them.
  std::map<std::string, DeclaredState> declared_states;
  std::vector<State> states;

  /// Whether it leaves the graph, as an output or an operand, and so must keep its type and layout.
  bool is_read_outside(const Buffer& buffer) const;
};

/// For each buffer, the positions of the stages that read it, in rising order.
BufferMap<std::vector<size_t>> find_readers(const std::vector<Stage>& stages);

/// For each buffer that a stage writes, the position of that stage.
BufferMap<size_t> find_writers(const std::vector<Stage>& stages);

/// The buffers whose values are known at compile time: constants, and what is computed from them alone.
BufferSet find_foldable(const Graph& graph);

/// Drops the stages and constants that no output needs. Control stages stay, since sizes may come from them.
void remove_dead_stages(Graph& graph);

std::string to_string(const Stage& stage);

}  // namespace kiln
