#include "onnx/input_shapes.h"

#include <set>

#include "ir/expr.h"
#include "support/containers.h"
#include "support/error.h"

namespace kiln::onnx {
namespace {

using Extent = std::variant<int64_t, std::string>;
using Ranges = std::map<std::string, std::pair<int64_t, int64_t>>;

// Exporters mark "any size" in several ways.
bool is_fixed(const Dimension& dimension) { return dimension.value && *dimension.value >= 0; }
bool is_named(const Dimension& dimension) {
  return !is_fixed(dimension) && !dimension.name.empty() && dimension.name != "?" && dimension.name != "-1";
}

std::string listed(const std::set<std::string>& names) {
  return names.empty() ? "none" : fmt::format("'{}'", fmt::join(names, "', '"));
}

std::set<std::string> declared_names(const std::vector<ValueInfo>& inputs) {
  std::set<std::string> names;
  for (const ValueInfo& input : inputs) {
    for (const Dimension& dimension : input.shape.value_or(std::vector<Dimension>())) {
      if (is_named(dimension)) names.emplace(dimension.name);
    }
  }
  return names;
}

// Adds to `names` those that it makes up.
std::vector<Extent> declared_extents(const ValueInfo& input, const ImportOptions& options,
                                     std::set<std::string>& names) {
  if (!input.shape) {
    const auto given = options.shapes.find(std::string(input.name));
    if (given == options.shapes.end()) {
      fail("input '{}' has no shape in the model, so it must be given one", input.name);
    }
    return {given->second.begin(), given->second.end()};
  }
  std::vector<Extent> extents;
  for (const Dimension& dimension : *input.shape) {
    if (is_fixed(dimension)) {
      extents.emplace_back(dimension.value.value_or(0));
    } else if (is_named(dimension)) {
      extents.emplace_back(std::string(dimension.name));
    } else {
      std::string name = fmt::format("{}_{}", input.name, extents.size());
      while (!names.insert(name).second) name += '_';
      extents.emplace_back(name);
    }
  }
  return extents;
}

// Fixes the named dimensions of one input, wherever else they occur too.
void apply_shape(std::string_view input, const std::vector<Extent>& declared,
                 const std::vector<int64_t>& given, Ranges& ranges) {
  const auto refuse = [&](const std::string& reason) {
    fail("input '{}' cannot have the shape [{}]: {}", input, fmt::join(given, ", "), reason);
  };
  if (given.size() != declared.size()) refuse(fmt::format("the model gives it rank {}", declared.size()));
  for (size_t axis = 0; axis < given.size(); ++axis) {
    const int64_t size = given[axis];
    if (size < 0) refuse("a size is negative");
    if (const auto* fixed = std::get_if<int64_t>(&declared[axis])) {
      if (*fixed != size) refuse(fmt::format("the model fixes axis {} at {}", axis, *fixed));
      continue;
    }
    const auto& name = std::get<std::string>(declared[axis]);
    auto& [least, most] = ranges.try_emplace(name, size, size).first->second;
    if (least == most && size != least) refuse(fmt::format("dimension '{}' is already {}", name, least));
    if (size < least || size > most) {
      refuse(fmt::format("dimension '{}' ranges from {} to {}", name, least, most));
    }
    least = most = size;
  }
}

Expr make_dimension(const std::string& name, const Ranges& ranges) {
  const auto range = ranges.find(name);
  if (range == ranges.end()) return dim(name);
  const auto [least, most] = range->second;
  const Expr symbol = dim(name, least, most);
  return least == most ? int_constant(DType::I64, least) : symbol;
}

}  // namespace

std::vector<Shape> input_shapes(const std::vector<ValueInfo>& inputs, const ImportOptions& options) {
  std::set<std::string> input_names;
  for (const ValueInfo& input : inputs) input_names.emplace(input.name);
  for (const auto& [name, shape] : options.shapes) {
    if (!input_names.contains(name)) {
      fail("there is no input '{}'; the model has {}", name, listed(input_names));
    }
  }

  std::set<std::string> names = declared_names(inputs);
  const auto declared =
      map(inputs, [&](const ValueInfo& input) { return declared_extents(input, options, names); });
  for (const auto& [name, range] : options.dims) {
    if (!names.contains(name)) fail("there is no dimension '{}'; the model has {}", name, listed(names));
  }

  Ranges ranges = options.dims;
  for (size_t i = 0; i < inputs.size(); ++i) {
    const auto given = options.shapes.find(std::string(inputs[i].name));
    if (given != options.shapes.end()) apply_shape(inputs[i].name, declared[i], given->second, ranges);
  }

  std::map<std::string, Expr> dimensions;
  for (const std::string& name : names) dimensions.emplace(name, make_dimension(name, ranges));
  const Overloaded to_expr = {[](int64_t size) { return int_constant(DType::I64, size); },
                              [&](const std::string& name) { return dimensions.at(name); }};
  return map(declared, [&](const std::vector<Extent>& extents) {
    return map(extents, [&](const Extent& extent) { return std::visit(to_expr, extent); });
  });
}

}  // namespace kiln::onnx
