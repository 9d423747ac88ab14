#include "onnx/input_shapes.h"

#include <set>

#include "arith/simplify.h"
#include "frontend/extent_formula.h"
#include "ir/traverse.h"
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

/// Exporters call a mask's length "past + 1" even where the new tokens have a length of their own, and are
/// often more than one. That shows as another input's dimension on the same axis, which the formula lacks.
bool omits_a_length(const std::string& name, const std::vector<std::vector<Extent>>& declared,
                    const std::map<std::string, Expr>& plain) {
  std::map<std::string, Expr> symbols;
  for (const auto& [other, value] : plain) symbols.emplace(other, dim(other));
  const Expr formula = parse_extent(name, symbols).value();
  const std::vector<Expr> used = variables_of(formula);
  if (can_prove_equal(substitute(formula, pair_up(used, Shape(used.size(), 0))), 0)) return false;
  const auto has_omitted_at = [&](size_t axis) {
    return std::ranges::any_of(declared, [&](const std::vector<Extent>& extents) {
      const auto* other = axis < extents.size() ? std::get_if<std::string>(&extents[axis]) : nullptr;
      return other != nullptr && plain.contains(*other) && !is_int(plain.at(*other), 1) &&
             !uses(formula, symbols.at(*other));
    });
  };
  return std::ranges::any_of(declared, [&](const std::vector<Extent>& extents) {
    const auto place = std::ranges::find(extents, Extent(name));
    return place != extents.end() && has_omitted_at(static_cast<size_t>(place - extents.begin()));
  });
}

/// A formula that is not trusted stays a dimension of its own, which is always right.
void apply_formulas(const std::vector<std::vector<Extent>>& declared, const Ranges& ranges,
                    std::map<std::string, Expr>& dimensions) {
  std::map<std::string, Expr> plain = dimensions;
  std::erase_if(plain,
                [](const auto& entry) { return entry.first.find_first_of("+-*/") != std::string::npos; });
  for (auto& [name, value] : dimensions) {
    if (plain.contains(name) || ranges.contains(name)) continue;
    const auto formula = parse_extent(name, plain);
    if (formula && !omits_a_length(name, declared, plain)) value = *formula;
  }
}

}  // namespace

std::vector<Shape> input_shapes(const GraphProto& graph, const ImportOptions& options) {
  const std::vector<ValueInfo> inputs = fed_inputs(graph);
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
  // The inputs of a branch that is not taken are stand-ins, of any size.
  if (!contains(map(graph.nodes, &NodeProto::op_type), "If")) apply_formulas(declared, ranges, dimensions);
  const Overloaded to_expr = {[](int64_t size) { return int_constant(DType::I64, size); },
                              [&](const std::string& name) { return dimensions.at(name); }};
  return map(declared, [&](const std::vector<Extent>& extents) {
    return map(extents, [&](const Extent& extent) { return std::visit(to_expr, extent); });
  });
}

}  // namespace kiln::onnx
