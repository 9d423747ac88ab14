#pragma once

#include <string>
#include <vector>

#include "compute/stage.h"
#include "kiln/array.h"

namespace kiln {

/// An input or output of a model.
struct Port {
  std::string name;
  Buffer buffer;
};

/// A condition on symbolic dimensions that is checked before each run.
struct Requirement {
  /// Continues the message with the value of a size, and the text after that.
  struct Detail {
    Expr number;
    std::string text;
  };

  Expr condition;
  std::string message;
  std::vector<Detail> details;

  /// The message with its details, each as `value_of` has it.
  std::string describe(ExprRewrite value_of) const;
};

/// A model as a list of compute definitions in an order that can run. Passes see no operator names:
/// only what each stage reads and computes.
struct Graph {
  std::vector<Port> inputs;
  /// Each is written by a stage of its own, and read by none.
  std::vector<Port> outputs;
  std::vector<Stage> stages;
  BufferMap<Array> constants;
  std::vector<Requirement> requirements;
  /// What is computed for control stages to read. Each is written by a stage of its own.
  std::vector<Buffer> operands;

  /// Whether it leaves the graph, as an output or an operand, and so must keep its type and layout.
  bool is_output(const Buffer& buffer) const;
};

/// For each buffer, the positions of the stages that read it, in rising order.
BufferMap<std::vector<size_t>> find_readers(const Graph& graph);

/// The buffers whose values are known at compile time: constants, and what is computed from them alone.
BufferSet find_foldable(const Graph& graph);

/// Drops the stages and constants that no output needs. Control stages stay, since sizes may come from them.
void remove_dead_stages(Graph& graph);

std::string to_string(const Stage& stage);

}  // namespace kiln
