#include "cli/destination.h"

#include "cli/open_model.h"
#include "frontend/source_files.h"
#include "onnx/tensor_reader.h"
#include "support/bytes.h"
#include "support/containers.h"
#include "support/error.h"
#include "support/error_kinds.h"
#include "support/foreign_files.h"
#include "support/mapped_file.h"
#include "support/os/write_file.h"

namespace kiln::cli {
namespace {

namespace fs = std::filesystem;

/// The file that an ONNX tensor keeps its data in, if it has one.
std::optional<fs::path> external_file_of(const fs::path& tensor) {
  const Array file = map_file(tensor);
  try {
    reject_lfs_pointer(bytes_of(file));
    const auto name = onnx::external_name({{text_of(bytes_of(file))}});
    return name ? std::optional(tensor.parent_path() / *name) : std::nullopt;
  } catch (const Error&) {
    rethrow_with_context(tensor.string());
  }
}

/// What FILE or NAME=FILE may mean. Either side may hold an equals sign, and only the model can tell which.
std::vector<fs::path> files_named_by(const std::string& option) {
  std::vector<fs::path> files = {option};
  for (size_t i = 0; i < option.size(); ++i) {
    if (option[i] == '=') files.emplace_back(option.substr(i + 1));
  }
  return filter(files, [](const fs::path& file) {
    std::error_code no_such_file;
    return fs::is_regular_file(file, no_such_file);
  });
}

std::vector<fs::path> files_read(const Arguments& arguments) {
  std::vector<fs::path> files = {arguments.file, arguments.tuning, arguments.measured};
  if (!is_compiled(arguments.file)) append(files, SourceFiles(*open_source(arguments)).paths());
  for (const std::string& option : concatenated(arguments.inputs, arguments.values)) {
    for (const fs::path& file : files_named_by(option)) {
      files.push_back(file);
      if (file.extension() != ".pb") continue;
      if (const auto data = external_file_of(file)) files.push_back(*data);
    }
  }
  return files;
}

void as_wrong_call(const auto& check) {
  try {
    check();
  } catch (const ArgumentError& error) {
    throw UsageError(error.what());
  }
}

}  // namespace

void check_is_not_read(const Arguments& arguments, const fs::path& path) {
  if (std::error_code no_such_file; !fs::exists(path, no_such_file)) return;
  as_wrong_call([&] { check_is_not_source(path, files_read(arguments)); });
}

void check_destination(const Arguments& arguments, const fs::path& path, FileFormat format) {
  check_is_not_read(arguments, path);
  as_wrong_call([&] { check_extension(path, format); });
  check_writable(path);
}

}  // namespace kiln::cli
