#include "cli/feeds.h"

#include <algorithm>
#include <optional>

#include "check/random_feeds.h"
#include "cli/npz.h"
#include "cli/open_model.h"
#include "measure/recorder.h"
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

/// A file's arrays, with the names that it gives them, if any. NumPy writes to an open file of any name, so
/// its two formats are told apart by their contents.
std::vector<NamedArray> parse_arrays(const std::filesystem::path& path) {
  const Array file = map_file(path);
  try {
    reject_lfs_pointer(bytes_of(file));
    if (path.extension() == ".pb") return {parse_tensor(file, path)};
    const bool is_zip = text_of(bytes_of(file)).starts_with("PK");
    if (starts_like_npy(bytes_of(file)) || (path.extension() == ".npy" && !is_zip))
      return {{"", parse_npy(file)}};
    return parse_npz(bytes_of(file));
  } catch (const Error&) {
    rethrow_with_context(path.string());
  }
}

/// `name` is what came before the '=', if anything did. An array that has no name of its own, as from
/// `numpy.savez(file, x)`, is for a model's only input.
std::vector<NamedArray> read_arrays(const Names& inputs, const std::optional<std::string>& name,
                                    const std::filesystem::path& path) {
  const std::vector<NamedArray> arrays = parse_arrays(path);
  if (name) {
    const auto found =
        arrays.size() == 1 ? arrays.begin() : std::ranges::find(arrays, *name, &NamedArray::name);
    if (found == arrays.end())
      fail("{}: it has {} arrays, and none is '{}'", path.string(), arrays.size(), *name);
    return {{*name, found->array}};
  }
  const auto is_unnamed = [&](const NamedArray& array) {
    return !contains(inputs, array.name) &&
           (array.name.empty() || array.name == "arr_0" || path.extension() == ".pb");
  };
  if (std::ranges::none_of(arrays, is_unnamed)) return arrays;
  if (arrays.size() == 1) return {{only_input(inputs, path), arrays[0].array}};
  // To match them by position would let two inputs of one shape change places unseen.
  fail("{}: its arrays have no names\n  hint: save them as in numpy.savez(file, {}=...)", path.string(),
       fmt::join(inputs, "=..., "));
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

Job with_invented_feeds(Job job, const Arguments& arguments, std::optional<int64_t> most_flops) {
  if (is_compiled(arguments.file)) check_size_names(job.model, job.options);
  const auto [feeds, chosen] = with_random_feeds(job.model, job.feeds, job.options, most_flops);
  job.feeds = feeds;
  job.sizes = {measure::shapes_of(feeds), chosen};
  return job;
}

}  // namespace kiln::cli
