// The public calls: each opens its model with a front end, and hands the source on.

#include "driver/compile.h"
#include "cache/cache.h"
#include "frontend/tensor_program.h"
#include "kiln/tune.h"
#include "onnx/source.h"
#include "support/error.h"
#include "tuner/tune.h"

namespace kiln {

Precision parse_precision(std::string_view name) {
  constexpr auto kNames = std::to_array<std::string_view>({"fp32", "mixed", "fp16", "bf16"});
  const auto* const found = std::ranges::find(kNames, name);
  if (found == kNames.end()) fail("'{}' is not a precision; choose from {}", name, fmt::join(kNames, ", "));
  return static_cast<Precision>(found - kNames.begin());
}

Model compile(const OnnxSource& source, const CompileOptions& options) {
  return compile_through_cache(*onnx::open(source), options).model;
}
Model compile(const GraphBuilder& graph, const CompileOptions& options) {
  return compile_through_cache(*graph.source(), options).model;
}
Model build(const Schedule& schedule, const CompileOptions& options) {
  return compile_through_cache(*open_tensor_program(schedule), options).model;
}

std::string emit(const OnnxSource& source, std::string_view stage, const CompileOptions& options) {
  return emit_source(*onnx::open(source), stage, options);
}
std::string emit(const GraphBuilder& graph, std::string_view stage, const CompileOptions& options) {
  return emit_source(*graph.source(), stage, options);
}
std::string emit(const Schedule& schedule, std::string_view stage, const CompileOptions& options) {
  return emit_source(*open_tensor_program(schedule), stage, options);
}

TuneReport tune(const OnnxSource& source, const std::filesystem::path& database,
                const TuneOptions& tune_options, const CompileOptions& options) {
  return tuner::tune({onnx::open(source), options}, database, tune_options);
}
TuneReport tune(const GraphBuilder& graph, const std::filesystem::path& database,
                const TuneOptions& tune_options, const CompileOptions& options) {
  return tuner::tune({graph.source(), options}, database, tune_options);
}
TuneReport tune(const Schedule& schedule, const std::filesystem::path& database,
                const TuneOptions& tune_options, const CompileOptions& options) {
  return tuner::tune({open_tensor_program(schedule), options}, database, tune_options);
}

}  // namespace kiln
