#include "frontend/source.h"

#include "support/containers.h"
#include "support/error.h"

namespace kiln {

namespace {

/// Returns false if a feed is missing.
bool supply(const Needs& needs, CompileOptions& options, Feeds& feeds) {
  const auto is_fed = [&](const std::string& name) { return feeds.contains(name); };
  if (!std::ranges::all_of(concatenated(concatenated(needs.values, needs.shapes), needs.ranks), is_fed))
    return false;
  for (const std::string& name : needs.ranks) options.shapes[name].assign(feeds.at(name).shape().size(), -1);
  for (const std::string& name : needs.shapes) options.shapes[name] = feeds.at(name).shape();
  for (const std::string& name : needs.values) options.values.emplace(name, feeds.extract(name).mapped());
  return true;
}

}  // namespace

void specialize(const Source& source, CompileOptions& options, Feeds& feeds) {
  if (source.as_one_kernel(options)) return;
  while (true) {
    try {
      source.to_graph(options, {});
      return;
    } catch (const NeedsInputsError& error) {
      if (!supply(error.needs(), options, feeds)) throw;
    }
  }
}

void reject_input_options(const CompileOptions& options, std::string_view kind) {
  if (!options.separate.empty() || !options.override.empty()) {
    fail("the options 'separate' and 'override' are for ONNX models, and not for {}", kind);
  }
  if (options.shapes.empty() && options.dims.empty() && options.values.empty()) return;
  fail(
      "the options 'shapes', 'dims' and 'values' are for ONNX models; {} has them in its placeholders and "
      "dims",
      kind);
}

}  // namespace kiln
