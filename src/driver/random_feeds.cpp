#include "driver/random_feeds.h"

#include <bit>
#include <cstring>
#include <random>

#include "onnx/extent_formula.h"
#include "support/containers.h"
#include "support/error.h"

namespace kiln {
namespace {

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
      fail("input '{}' has the extent {}, so its shape or its value must be given", input.name, *name);
    }
    return formula->as_int().value();
  });
}

}  // namespace

Feeds with_random_feeds(const Model& model, Feeds feeds, const CompileOptions& options) {
  const DimValues dims = choose_dims(model, feeds, options);
  std::mt19937_64 random;
  for (const PortInfo& input : model.inputs()) {
    if (feeds.contains(input.name)) continue;
    const auto shape = options.shapes.find(input.name);
    feeds[input.name] = random_array(
        input.dtype, shape != options.shapes.end() ? shape->second : shape_for(input, dims), random);
  }
  return feeds;
}

}  // namespace kiln
