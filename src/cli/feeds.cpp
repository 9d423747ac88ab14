#include "cli/feeds.h"

#include <algorithm>
#include <optional>

#include "check/random_feeds.h"
#include "cli/npz.h"
#include "cli/open_model.h"
#include "onnx/tensor_reader.h"
#include "support/bytes.h"
#include "support/containers.h"
#include "support/error.h"
#include "support/foreign_files.h"
#include "support/mapped_file.h"
#include "support/npy.h"

namespace kiln::cli {
namespace {

using Names = std::vector<std::string>;

/// An ONNX TensorProto, as the test data of ONNX's models is kept.
NamedArray parse_tensor(const Array& file, const std::filesystem::path& path) {
  const onnx::EncodedTensor tensor{{text_of(bytes_of(file))}};
  return {std::string(onnx::tensor_name(tensor)), onnx::TensorReader(file, path).read(tensor)};
}

std::string only_input(const Names& inputs, const std::filesystem::path& path) {
  if (inputs.size() != 1) {
    fail<UsageError>("the model has {} inputs, so say which this is: --input NAME={}", inputs.size(),
                     path.string());
  }
  return inputs[0];
}

/// Without a name, the file is an .npz, a .pb that names its input, or one array for a model's only input.
std::vector<NamedArray> read_arrays(const Names& inputs, std::optional<std::string> name,
                                    const std::filesystem::path& path) {
  if (!name && path.extension() == ".npy") name = only_input(inputs, path);
  const Array file = map_file(path);
  NamedArray tensor;
  try {
    reject_lfs_pointer(bytes_of(file));
    if (path.extension() == ".pb") {
      tensor = parse_tensor(file, path);
    } else if (name) {
      return {{*name, parse_npy(file)}};
    } else {
      return parse_npz(bytes_of(file));
    }
  } catch (const Error&) {
    rethrow_with_context(path.string());
  }
  const auto& [own_name, array] = tensor;
  if (!name) name = contains(inputs, own_name) ? own_name : only_input(inputs, path);
  return {{*name, array}};
}

std::vector<NamedArray> read_input_option(const Names& inputs, const std::string& text) {
  // Either side may hold an equals sign, so what is known to exist is tried first.
  for (const std::string& input : inputs) {
    if (text.starts_with(input + '=')) {
      return read_arrays(inputs, input, text.substr(input.size() + 1));
    }
  }
  const size_t equals = text.find('=');
  std::error_code no_such_file;
  if (equals == std::string::npos || std::filesystem::exists(text, no_such_file)) {
    return read_arrays(inputs, std::nullopt, text);
  }
  return read_arrays(inputs, text.substr(0, equals), text.substr(equals + 1));
}

void check_name(const std::string& name, const Names& known, std::string_view kind) {
  if (contains(known, name)) return;
  if (known.empty()) fail("the model has no {} '{}', nor any other", kind, name);
  fail("the model has no {} '{}'; it has '{}'", kind, name, fmt::join(known, "', '"));
}

/// For an ONNX file, the compiler has checked the names, and the dimensions that it fixed are gone.
void check_size_names(const Model& model, const CompileOptions& options) {
  for (const auto& [name, shape] : options.shapes) {
    check_name(name, map(model.inputs(), &PortInfo::name), "input");
  }
  for (const auto& [name, range] : options.dims) {
    check_name(name, map(model.dims(), &DimInfo::name), "free dimension");
  }
}

}  // namespace

Feeds read_feeds(const Names& inputs, const Arguments& arguments) {
  Feeds feeds;
  for (const std::string& option : arguments.inputs) {
    for (const auto& [name, array] : read_input_option(inputs, option)) {
      if (!feeds.emplace(name, array).second) fail<UsageError>("input '{}' is given twice", name);
    }
  }
  return feeds;
}

Job with_invented_feeds(Job job, const Arguments& arguments) {
  auto& [options, model, feeds] = job;
  if (is_compiled(arguments.file)) check_size_names(model, options);
  feeds = with_random_feeds(model, feeds, options);
  return job;
}

}  // namespace kiln::cli
