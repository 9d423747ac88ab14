#pragma once

#include <cstddef>
#include <filesystem>
#include <functional>
#include <map>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <variant>
#include <vector>

#include "kiln/graph.h"
#include "kiln/model.h"
#include "kiln/schedule.h"
#include "kiln/stream.h"
#include "kiln/target.h"

namespace kiln {

/// A way to schedule blocks of some structure. `apply` is offered each block that nothing has scheduled
/// yet, and returns whether it took it; if not, its steps are undone. It may be called from any thread.
struct Rule {
  std::string name;
  std::function<bool(Schedule&, BlockRef, const TargetInfo&)> apply;
};

/// The sizes that a named dimension may take, ends included. Equal ends fix it.
struct DimRange {
  int64_t min = 0;
  int64_t max = 0;
};

/// What becomes of a model's float32. Inputs and outputs keep their types.
enum class Precision : uint8_t {
  Fp32,
  /// Stored as float16, and computed in float32.
  Mixed,
  /// Sums of products are in float16 too.
  Fp16,
  /// The factors of products may be rounded to bfloat16, and are where the machine multiplies that faster.
  Bf16,
};

/// "fp32", "mixed", "fp16" or "bf16".
Precision parse_precision(std::string_view name);

struct CompileOptions {
  std::string target = "cpu";
  Precision precision = Precision::Fp32;
  /// Shapes for inputs, by name. An extent of -1 stays open.
  std::map<std::string, std::vector<int64_t>> shapes;
  std::map<std::string, DimRange> dims;
  /// Values for inputs, by name, which the compiled model then no longer takes. An input whose value
  /// decides a shape or an axis must have one.
  std::map<std::string, Array> values;
  /// Tried in order, ahead of the built-in rules.
  std::vector<Rule> rules;
  /// A database that `kiln tune` has written. Its records decide the choices that rules offer.
  std::filesystem::path tuning;
  /// Takes each warning, on the calling thread. If it is empty, they go to standard error.
  std::function<void(const std::string&)> warn;
  /// The threads that run the model; 0 takes every core that the process may use.
  int threads = 0;
  /// Inputs whose open extents are dimensions of their own, whatever the model calls them.
  std::set<std::string> separate;
  /// Inputs to which the model gives a default value, and which are to be fed all the same.
  std::set<std::string> override;
  /// A seed for the random operators that have none of their own. With it, every run draws the same numbers.
  std::optional<uint64_t> seed;
  /// From inputs to the outputs that give their next values. Streams hold these, and they are neither fed nor
  /// returned.
  std::map<std::string, std::string> state;
  /// Adds the pairs that are named as exporters name them. `Model::state` lists those that it found.
  bool auto_state = false;
  /// Outputs, such as logits, of which only the last position along axis 1 is computed and returned.
  std::set<std::string> last_position;
};

/// An ONNX file and its external data, copied to memory. To compile one model several times, as for several
/// `values`, compile its snapshot: each result then has the same weights, whatever becomes of the files.
struct OnnxSnapshot {
  std::filesystem::path path;
  Array bytes;
  /// By their paths from the model's folder.
  std::map<std::filesystem::path, Array> external_data;
};

OnnxSnapshot take_snapshot(const std::filesystem::path& path);

/// An ONNX file, its bytes, or a snapshot.
using OnnxSource = std::variant<std::filesystem::path, std::span<const std::byte>, OnnxSnapshot>;

Model compile(const OnnxSource& source, const CompileOptions& options = {});
Model compile(const GraphBuilder& graph, const CompileOptions& options = {});

/// Compiles a tensor program. If no step has been applied to it, the rules schedule it.
Model build(const Schedule& schedule, const CompileOptions& options = {});

/// The program as text, at one point in the pipeline: "graph", "ir", "trace", "scheduled", "lowered",
/// "source" or "asm".
std::string emit(const OnnxSource& source, std::string_view stage, const CompileOptions& options = {});
std::string emit(const GraphBuilder& graph, std::string_view stage, const CompileOptions& options = {});
std::string emit(const Schedule& schedule, std::string_view stage, const CompileOptions& options = {});

}  // namespace kiln
