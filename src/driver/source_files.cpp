#include "driver/source_files.h"

#include "onnx/external_files.h"
#include "support/error.h"
#include "support/mapped_file.h"
#include "support/os/file_status.h"
#include "support/os/input_file.h"

namespace kiln {
namespace {

namespace fs = std::filesystem;

std::set<fs::path> external_names(const fs::path& path, const Array& bytes) {
  try {
    return onnx::external_names(bytes);
  } catch (const Error&) {
    rethrow_with_context(path.string());
  }
}

}  // namespace

SourceFiles::SourceFiles(const OnnxSource& source) {
  if (const auto* path = std::get_if<fs::path>(&source)) {
    watch(*path);
    for (const fs::path& name : external_names(*path, map_file(*path))) watch(path->parent_path() / name);
  } else if (const auto* snapshot = std::get_if<OnnxSnapshot>(&source)) {
    paths_.push_back(snapshot->path);
    for (const auto& [name, bytes] : snapshot->external_data) {
      paths_.push_back(snapshot->path.parent_path() / name);
    }
  }
}

void SourceFiles::watch(const fs::path& path) {
  paths_.push_back(path);
  stamps_.push_back(stamp_of(path));
}

void SourceFiles::check_unchanged() const {
  for (size_t i = 0; i < stamps_.size(); ++i) {
    if (stamp_of(paths_[i]) == stamps_[i]) continue;
    fail("{}: the file changed while it was being read\n  hint: compile again once it is complete",
         paths_[i].string());
  }
}

OnnxSnapshot take_snapshot(const fs::path& path) {
  const SourceFiles files(path);
  OnnxSnapshot snapshot{fs::absolute(path), read_file(path)};
  for (const fs::path& name : external_names(path, snapshot.bytes)) {
    try {
      snapshot.external_data.emplace(name, read_file(onnx::find_external_file(path, name)));
    } catch (const Error&) {
      rethrow_with_context(path.string());
    }
  }
  files.check_unchanged();
  return snapshot;
}

}  // namespace kiln
