// Decides which extents of the inputs are constants, which share a symbol, and which are formulas:
//
//     declared:   ids [batch, ?]       cache [batch, past]    mask [batch, past + 1]
//     options:    --dim batch=1 --shape ids=1x1
//     result:     ids [1, 1]           cache [1, past]        mask [1, past + 1]
#include "onnx/input_shapes.h"

#include <array>
#include <set>

#include "arith/simplify.h"
#include "arith/typical.h"
#include "frontend/extent_formula.h"
#include "frontend/source.h"
#include "ir/traverse.h"
#include "support/containers.h"
#include "support/error.h"

namespace kiln::onnx {
namespace {

using Extent = std::variant<int64_t, std::string>;
using Ranges = std::map<std::string, DimRange>;

constexpr int64_t kOpen = -1;

// Exporters mark "any size" in several ways.
bool is_fixed(const Dimension& dimension) { return dimension.value && *dimension.value >= 0; }
bool is_named(const Dimension& dimension) {
  constexpr auto kPlaceholders = std::to_array<std::string_view>({"", "?", "-1", "*", "None", "dynamic"});
  return !is_fixed(dimension) && !contains(kPlaceholders, dimension.name);
}

std::string listed(const std::set<std::string>& names) {
  return names.empty() ? "none" : fmt::format("'{}'", fmt::join(names, "', '"));
}

void ask_for_ranks(const std::vector<ValueInfo>& inputs, const CompileOptions& options) {
  std::vector<std::string> names;
  for (const ValueInfo& input : inputs) {
    if (!input.shape && !options.shapes.contains(std::string(input.name))) names.emplace_back(input.name);
  }
  if (names.empty()) return;
  const auto flags =
      map(names, [](const std::string& name) { return fmt::format("--shape '{}=?x3'", name); });
  throw NeedsInputsError(
      printable(fmt::format("input '{}' has no shape in the model, so it must be given one\n"
                            "  hint: give it as in {}, where ? stays open; in Python and C++, the option is "
                            "'shapes', with -1 for ?",
                            fmt::join(names, "' and input '"), fmt::join(flags, " ")),
                Newlines::Keep),
      {.ranks = names});
}

/// Gives each open extent the name of its dimension.
class Namer {
 public:
  Namer(const std::vector<ValueInfo>& inputs, const CompileOptions& options) : options_(options) {
    for (const ValueInfo& input : inputs) {
      for (const Dimension& dimension : input.shape.value_or(std::vector<Dimension>())) {
        if (!is_fixed(dimension) && !dimension.name.empty()) known_.emplace(dimension.name);
      }
    }
  }

  std::vector<Extent> extents_of(const ValueInfo& input) {
    const std::string input_name(input.name);
    const size_t rank = input.shape ? input.shape->size() : options_.shapes.at(input_name).size();
    std::vector<Extent> extents;
    for (const Dimension& dimension : input.shape.value_or(std::vector<Dimension>(rank))) {
      if (is_fixed(dimension)) {
        extents.emplace_back(dimension.value.value_or(0));
        continue;
      }
      const std::string declared(dimension.name);
      std::string name = declared;
      if (!is_named(dimension) || options_.separate.contains(input_name)) {
        name = fmt::format("{}_{}", input_name, extents.size());
        while (!known_.insert(name).second) name += '_';
      }
      for (const std::string& alias : {declared, name}) {
        if (options_.dims.contains(alias)) ranges_[name] = options_.dims.at(alias);
      }
      in_use_.insert(name);
      extents.emplace_back(name);
    }
    return extents;
  }

  /// Those that the options may name.
  const std::set<std::string>& known() const { return known_; }
  const std::set<std::string>& in_use() const { return in_use_; }
  const Ranges& ranges() const { return ranges_; }

 private:
  const CompileOptions& options_;
  std::set<std::string> known_;
  std::set<std::string> in_use_;
  Ranges ranges_;
};

// Fixes the named dimensions of one input, wherever else they occur too.
void apply_shape(std::string_view input, const std::vector<Extent>& declared,
                 const std::vector<int64_t>& given, Ranges& ranges) {
  const auto refuse = [&](const std::string& reason) {
    fail("input '{}' cannot have the shape [{}]: {}", input, fmt::join(given, ", "), reason);
  };
  if (given.size() != declared.size()) refuse(fmt::format("the model gives it rank {}", declared.size()));
  for (size_t axis = 0; axis < given.size(); ++axis) {
    const int64_t size = given[axis];
    if (size == kOpen) continue;
    if (size < 0) refuse("a size is negative");
    if (const auto* fixed = std::get_if<int64_t>(&declared[axis])) {
      if (*fixed != size) refuse(fmt::format("the model fixes axis {} at {}", axis, *fixed));
      continue;
    }
    const auto& name = std::get<std::string>(declared[axis]);
    auto& [least, most] = ranges.try_emplace(name, DimRange{size, size}).first->second;
    if (least == most && size != least) refuse(fmt::format("dimension '{}' is already {}", name, least));
    if (size < least || size > most) {
      refuse(fmt::format("dimension '{}' ranges from {} to {}", name, least, most));
    }
    least = most = size;
  }
}

/// Guesses the size of an open extent from where it stands: a batch, a side of a picture or of a volume, or
/// the samples of a recording. Kernels are right for every size, and are laid out for this one.
std::optional<int64_t> typical_at(const std::vector<Extent>& extents, size_t axis, bool holds_floats) {
  constexpr int64_t kPictureSide = 224;
  constexpr int64_t kVolumeSide = 48;
  constexpr int64_t kSamples = 4000;
  if (axis == 0) return extents.size() > 1 ? std::optional<int64_t>(1) : std::nullopt;
  const auto is_open = [&](size_t i) {
    return i < extents.size() && std::holds_alternative<std::string>(extents[i]);
  };
  const bool has_open_neighbour = (axis > 1 && is_open(axis - 1)) || is_open(axis + 1);
  if (extents.size() >= 4 && has_open_neighbour) return extents.size() == 4 ? kPictureSide : kVolumeSide;
  const bool runs_through_time = holds_floats && axis + 1 == extents.size() && !has_open_neighbour;
  if (!runs_through_time) return std::nullopt;
  return extents.size() >= 4 ? kPictureSide : kSamples;
}

/// A dimension that occurs several times takes its guess from the first.
std::map<std::string, std::optional<int64_t>> typical_sizes(
    const std::vector<ValueInfo>& inputs, const std::vector<std::vector<Extent>>& declared) {
  std::map<std::string, std::optional<int64_t>> sizes;
  for (size_t i = 0; i < inputs.size(); ++i) {
    const bool holds_floats = inputs[i].element_type == traits(DType::F32).onnx_code;
    for (size_t axis = 0; axis < declared[i].size(); ++axis) {
      const auto* name = std::get_if<std::string>(&declared[i][axis]);
      if (name != nullptr) sizes.try_emplace(*name, typical_at(declared[i], axis, holds_floats));
    }
  }
  return sizes;
}

Expr make_dimension(const std::string& name, const Ranges& ranges, std::optional<int64_t> usual) {
  const auto range = ranges.find(name);
  const Expr symbol = range == ranges.end() ? dim(name) : dim(name, range->second.min, range->second.max);
  const Variable& bounds = symbol->variable();
  if (bounds.min == bounds.max) return int_constant(DType::I64, bounds.min);
  return usual ? estimated_dim(name, bounds.min, bounds.max, *usual) : symbol;
}

/// Exporters call a mask's length "past + 1" even where the new tokens have a length of their own, and are
/// often more than one. That shows as another input's dimension on the same axis, which the formula lacks.
bool omits_a_length(const std::string& name, const std::vector<std::vector<Extent>>& declared,
                    const std::map<std::string, Expr>& plain) {
  std::map<std::string, Expr> symbols;
  for (const auto& [other, value] : plain) symbols.emplace(other, dim(other));
  const Expr formula = parse_extent(name, symbols).value();
  const std::vector<Expr> used = variables_of(formula);
  // Only a formula that adds a constant can be standing in for a length.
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

/// Gives each dimension whose name is a formula that value, unless the options have given it a size. One that
/// is not trusted stays a dimension of its own, which is always right.
void apply_formulas(const std::vector<std::vector<Extent>>& declared, const Ranges& ranges,
                    std::map<std::string, Expr>& dimensions) {
  std::map<std::string, Expr> plain = dimensions;
  std::erase_if(plain, [](const auto& entry) { return is_formula(entry.first); });
  for (auto& [name, value] : dimensions) {
    if (plain.contains(name) || ranges.contains(name)) continue;
    const auto formula = parse_extent(name, plain);
    if (formula && !omits_a_length(name, declared, plain)) value = *formula;
  }
}

}  // namespace

std::vector<Shape> input_shapes(const std::vector<ValueInfo>& inputs, const CompileOptions& options,
                                bool trusts_formulas) {
  std::set<std::string> input_names;
  for (const ValueInfo& input : inputs) input_names.emplace(input.name);
  const auto check_input = [&](const std::string& name) {
    if (!input_names.contains(name))
      fail("there is no input '{}'; the model has {}", name, listed(input_names));
  };
  for (const auto& [name, shape] : options.shapes) check_input(name);
  for (const std::string& name : options.separate) check_input(name);
  ask_for_ranks(inputs, options);

  Namer namer(inputs, options);
  const auto declared = map(inputs, [&](const ValueInfo& input) { return namer.extents_of(input); });
  for (const auto& [name, range] : options.dims) {
    if (namer.known().contains(name)) continue;
    fail("there is no dimension '{}'; the model has {}", name, listed(namer.in_use()));
  }

  Ranges ranges = namer.ranges();
  for (size_t i = 0; i < inputs.size(); ++i) {
    const auto given = options.shapes.find(std::string(inputs[i].name));
    if (given != options.shapes.end()) apply_shape(inputs[i].name, declared[i], given->second, ranges);
  }

  std::map<std::string, Expr> dimensions;
  for (const auto& [name, usual] : typical_sizes(inputs, declared)) {
    dimensions.emplace(name, make_dimension(name, ranges, usual));
  }
  if (trusts_formulas) apply_formulas(declared, ranges, dimensions);
  const Overloaded to_expr = {[](int64_t size) { return int_constant(DType::I64, size); },
                              [&](const std::string& name) { return dimensions.at(name); }};
  return map(declared, [&](const std::vector<Extent>& extents) {
    return map(extents, [&](const Extent& extent) { return std::visit(to_expr, extent); });
  });
}

}  // namespace kiln::onnx
