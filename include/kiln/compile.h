#pragma once

#include <cstddef>
#include <filesystem>
#include <functional>
#include <map>
#include <span>
#include <string>
#include <variant>
#include <vector>

#include "kiln/model.h"
#include "kiln/schedule.h"

namespace kiln {

/// What a rule may know of the machine.
struct TargetInfo {
  /// The full target string.
  std::string name;
  int vector_bytes = 0;
  int vector_registers = 0;
  int64_t l1_bytes = 0;
  int64_t l2_bytes = 0;
};

TargetInfo describe_target(std::string_view target = "cpu");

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

struct CompileOptions {
  std::string target = "cpu";
  /// Shapes for inputs, by name.
  std::map<std::string, std::vector<int64_t>> shapes;
  std::map<std::string, DimRange> dims;
  /// Tried in order, ahead of the built-in rules.
  std::vector<Rule> rules;
  /// For running the model; 0 takes every core that the process may use.
  int threads = 0;
};

/// An ONNX file, or its bytes.
using OnnxSource = std::variant<std::filesystem::path, std::span<const std::byte>>;

Model compile(const OnnxSource& source, const CompileOptions& options = {});

/// Compiles a tensor program. If no step has been applied to it, the rules schedule it.
Model build(const Schedule& schedule, const CompileOptions& options = {});

/// The text of one stage: "graph", "ir", "trace", "scheduled", "lowered", "source" or "asm".
std::string emit(const OnnxSource& source, std::string_view stage, const CompileOptions& options = {});
std::string emit(const Schedule& schedule, std::string_view stage, const CompileOptions& options = {});

}  // namespace kiln
