#include "driver/import.h"

#include "onnx/importer.h"
#include "support/mapped_file.h"

namespace kiln {

Graph import_graph(const OnnxSource& source, const CompileOptions& options) {
  onnx::ImportOptions settings{.source = "<model>", .shapes = options.shapes};
  for (const auto& [name, range] : options.dims) settings.dims[name] = {range.min, range.max};
  if (const auto* bytes = std::get_if<std::span<const std::byte>>(&source)) {
    return onnx::import_model(Array::view(DType::U8, {static_cast<int64_t>(bytes->size())}, bytes->data()),
                              settings);
  }
  const auto& path = std::get<std::filesystem::path>(source);
  settings.source = path.string();
  settings.folder = path.parent_path();
  return onnx::import_model(map_file(path), settings);
}

}  // namespace kiln
