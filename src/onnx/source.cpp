#include "onnx/source.h"

#include "frontend/source_files.h"
#include "onnx/external_files.h"
#include "onnx/importer.h"
#include "onnx/outline.h"
#include "onnx/scope.h"
#include "support/error.h"
#include "support/mapped_file.h"
#include "support/os/input_file.h"
#include "support/progress.h"

namespace kiln::onnx {
namespace {

namespace fs = std::filesystem;

class OnnxModel final : public Source {
 public:
  explicit OnnxModel(OnnxSource model) : model_(std::move(model)) {}

  Graph to_graph(const CompileOptions& options, const std::vector<std::string>& outputs) const override {
    const Activity activity("importing");
    ImportOptions settings = import_options(options);
    settings.outputs = outputs;
    return import_model(bytes(), settings);
  }

  Outline outline() const override { return read(read_outline); }

  Residence residence() const override {
    if (snapshot() != nullptr) return Residence::Snapshot;
    return path() ? Residence::Files : Residence::Memory;
  }

  std::vector<fs::path> paths() const override {
    const std::optional<fs::path> own = path();
    if (!own) return {};
    std::vector<fs::path> all = {*own};
    for (const fs::path& name : read(external_names)) all.push_back(own->parent_path() / name);
    return all;
  }

  std::vector<File> files() const override {
    const std::optional<fs::path> own = path();
    std::vector<File> all = {{own.value_or("model.onnx").filename(), bytes()}};
    if (snapshot() != nullptr) {
      for (const auto& [name, data] : snapshot()->external_data) all.push_back({name, data});
    } else if (own) {
      for (const fs::path& name : read(external_names)) {
        all.push_back({name, map_file(find_external_file(*own, name))});
      }
    }
    return all;
  }

  Array bytes() const {
    if (const auto* file = std::get_if<fs::path>(&model_)) return map_file(*file);
    if (snapshot() != nullptr) return snapshot()->bytes;
    const auto given = std::get<std::span<const std::byte>>(model_);
    return Array::view(DType::U8, {std::ssize(given)}, given.data());
  }

  ImportOptions import_options(const CompileOptions& options) const {
    ImportOptions settings{.source = label(), .path = path(), .given = options};
    if (snapshot() != nullptr) settings.external_data = &snapshot()->external_data;
    return settings;
  }

  /// What `reader` makes of the main file. Its errors name that.
  template <typename Result>
  Result read(Result (*reader)(const Array&)) const {
    const Array file = bytes();
    return with_context(label(), [&] { return reader(file); });
  }

 private:
  const OnnxSnapshot* snapshot() const { return std::get_if<OnnxSnapshot>(&model_); }

  std::optional<fs::path> path() const {
    if (const auto* file = std::get_if<fs::path>(&model_)) return *file;
    return snapshot() != nullptr ? std::optional(snapshot()->path) : std::nullopt;
  }

  std::string label() const { return path().value_or("<model>").string(); }

  OnnxSource model_;
};

}  // namespace

SourcePtr open(OnnxSource model) { return std::make_shared<OnnxModel>(std::move(model)); }

std::vector<std::string> find_unsupported(const OnnxSource& model, const CompileOptions& options) {
  const OnnxModel source(model);
  return find_unsupported(source.bytes(), source.import_options(options));
}

Metadata metadata_of(const OnnxSource& model) { return OnnxModel(model).read(read_metadata); }

}  // namespace kiln::onnx

namespace kiln {

OnnxSnapshot take_snapshot(const std::filesystem::path& path) {
  const SourceFiles files(*onnx::open(path));
  OnnxSnapshot snapshot{std::filesystem::absolute(path), read_file(path)};
  onnx::with_context(path.string(), [&] {
    for (const std::filesystem::path& name : onnx::external_names(snapshot.bytes)) {
      snapshot.external_data.emplace(name, read_file(onnx::find_external_file(path, name)));
    }
  });
  files.check_unchanged();
  return snapshot;
}

}  // namespace kiln
