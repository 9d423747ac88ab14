#include "frontend/source.h"

#include "support/error.h"

namespace kiln {

void specialize(const Source& source, CompileOptions& options, Feeds& feeds) {
  if (source.as_one_kernel(options)) return;
  while (true) {
    try {
      source.to_graph(options, {});
      return;
    } catch (const MissingValueError& missing) {
      for (const std::string& name : missing.inputs()) {
        if (!feeds.contains(name)) throw;
        options.values.emplace(name, feeds.extract(name).mapped());
      }
    }
  }
}

void reject_input_options(const CompileOptions& options, std::string_view kind) {
  if (options.shapes.empty() && options.dims.empty() && options.values.empty()) return;
  fail(
      "the options 'shapes', 'dims' and 'values' are for ONNX models; {} has them in its placeholders and "
      "dims",
      kind);
}

}  // namespace kiln
