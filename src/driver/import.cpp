#include "driver/import.h"

#include "onnx/importer.h"
#include "support/error.h"
#include "support/mapped_file.h"
#include "support/progress.h"

namespace kiln {
namespace {

Array bytes_of(const OnnxSource& source) {
  if (const auto* path = std::get_if<std::filesystem::path>(&source)) return map_file(*path);
  if (const auto* snapshot = std::get_if<OnnxSnapshot>(&source)) return snapshot->bytes;
  const auto bytes = std::get<std::span<const std::byte>>(source);
  return Array::view(DType::U8, {static_cast<int64_t>(bytes.size())}, bytes.data());
}

onnx::ImportOptions import_options(const OnnxSource& source, const CompileOptions& options) {
  onnx::ImportOptions settings{.source = "<model>", .shapes = options.shapes, .values = options.values};
  for (const auto& [name, range] : options.dims) settings.dims[name] = {range.min, range.max};
  if (const auto* path = std::get_if<std::filesystem::path>(&source)) {
    settings.source = path->string();
    settings.path = *path;
  } else if (const auto* snapshot = std::get_if<OnnxSnapshot>(&source)) {
    settings.source = snapshot->path.string();
    settings.path = snapshot->path;
    settings.external_data = &snapshot->external_data;
  }
  return settings;
}

}  // namespace

Graph import_graph(const OnnxSource& source, const CompileOptions& options,
                   const std::vector<std::string>& outputs) {
  const Activity activity("importing");
  onnx::ImportOptions settings = import_options(source, options);
  settings.outputs = outputs;
  return onnx::import_model(bytes_of(source), settings);
}

void specialize(const OnnxSource& source, CompileOptions& options, Feeds& feeds) {
  while (true) {
    try {
      import_graph(source, options);
      return;
    } catch (const onnx::MissingValueError& missing) {
      for (const std::string& name : missing.inputs()) {
        if (!feeds.contains(name)) throw;
        options.values.emplace(name, feeds.extract(name).mapped());
      }
    }
  }
}

onnx::Outline read_outline(const OnnxSource& source) {
  const Array bytes = bytes_of(source);
  try {
    return onnx::read_outline(bytes);
  } catch (const Error&) {
    rethrow_with_context(import_options(source, {}).source);
  }
}

std::vector<std::string> find_unsupported(const OnnxSource& source, const CompileOptions& options) {
  return onnx::find_unsupported(bytes_of(source), import_options(source, options));
}

}  // namespace kiln
