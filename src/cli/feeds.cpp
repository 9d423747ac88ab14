#include "cli/feeds.h"

#include <algorithm>
#include <bit>
#include <cstring>
#include <map>
#include <optional>
#include <random>

#include "cli/npy.h"
#include "cli/npz.h"
#include "cli/open_model.h"
#include "onnx/extent_formula.h"
#include "onnx/tensor_reader.h"
#include "support/bytes.h"
#include "support/containers.h"
#include "support/error.h"
#include "support/mapped_file.h"

namespace kiln::cli {
namespace {

using Names = std::vector<std::string>;

/// An ONNX TensorProto, as the test data of ONNX's models is kept.
NamedArray parse_tensor(const Array& file, const std::filesystem::path& path) {
  const onnx::EncodedTensor tensor{{reinterpret_cast<const char*>(file.data()), file.byte_size()}};
  return {std::string(onnx::tensor_name(tensor)), onnx::TensorReader(file, path.parent_path()).read(tensor)};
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

/// Floats lie between -1 and 1. Integers are 0 or 1, which is safe as an index and as a mask.
Array random_array(DType dtype, std::vector<int64_t> shape, std::mt19937_64& random) {
  Array array(dtype, std::move(shape));
  std::uniform_real_distribution<double> uniform(-1, 1);
  const auto random_bits = [&]() -> uint64_t {
    constexpr uint64_t kHalfSignAndFraction = 0x83ff;
    constexpr uint64_t kHalfOneHalf = 0x3800;
    switch (dtype) {
      case DType::F16: return (random() & kHalfSignAndFraction) | kHalfOneHalf;
      case DType::F32: return std::bit_cast<uint32_t>(static_cast<float>(uniform(random)));
      case DType::F64: return std::bit_cast<uint64_t>(uniform(random));
      default: return random() % 2;
    }
  };
  const size_t width = size_of(dtype);
  for (size_t offset = 0; offset < array.byte_size(); offset += width) {
    const uint64_t bits = random_bits();
    std::memcpy(array.data() + offset, &bits, width);
  }
  return array;
}

using DimValues = std::map<std::string, int64_t>;

void learn_dims(DimValues& values, const PortInfo& input, const std::vector<int64_t>& shape) {
  for (size_t axis = 0; axis < std::min(shape.size(), input.shape.size()); ++axis) {
    if (const auto* name = std::get_if<std::string>(&input.shape[axis])) values[*name] = shape[axis];
  }
}

DimValues choose_dims(const Model& model, const Feeds& given, const CompileOptions& options) {
  DimValues values;
  for (const DimInfo& dim : model.dims()) {
    const auto asked = options.dims.find(dim.name);
    const DimRange range = asked != options.dims.end() ? asked->second : DimRange{dim.min, dim.max};
    values[dim.name] = std::clamp<int64_t>(1, range.min, range.max);
  }
  for (const PortInfo& input : model.inputs()) {
    if (options.shapes.contains(input.name)) learn_dims(values, input, options.shapes.at(input.name));
    if (given.contains(input.name)) learn_dims(values, input, given.at(input.name).shape());
  }
  return values;
}

std::vector<int64_t> shape_for(const PortInfo& input, const DimValues& dims) {
  return map(input.shape, [&](const PortExtent& extent) {
    const auto* name = std::get_if<std::string>(&extent);
    if (name == nullptr) return std::get<int64_t>(extent);
    if (dims.contains(*name)) return dims.at(*name);
    const auto formula = onnx::parse_extent(*name, {dims.begin(), dims.end()});
    if (!formula) {
      fail<UsageError>("input '{}' has the extent {}, so it needs --shape or --input", input.name, *name);
    }
    return formula->as_int().value();
  });
}

/// For an ONNX file, the compiler has checked the names, and the dimensions that it fixed are gone.
void check_size_names(const Model& model, const CompileOptions& options) {
  for (const auto& [name, shape] : options.shapes) {
    if (!contains(map(model.inputs(), &PortInfo::name), name)) fail("the model has no input '{}'", name);
  }
  for (const auto& [name, range] : options.dims) {
    if (!contains(map(model.dims(), &DimInfo::name), name)) {
      fail("the model has no free dimension '{}'", name);
    }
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
  const DimValues dims = choose_dims(model, feeds, options);
  std::mt19937_64 random;
  for (const PortInfo& input : model.inputs()) {
    if (feeds.contains(input.name)) continue;
    const auto shape = options.shapes.find(input.name);
    feeds[input.name] = random_array(
        input.dtype, shape != options.shapes.end() ? shape->second : shape_for(input, dims), random);
  }
  return job;
}

}  // namespace kiln::cli
