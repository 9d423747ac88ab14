// Replaces the formulas among a group's sizes with new dimensions, which the host computes:
//
//   y[i: (height + 15) // 16] = ...      ->      y[i: h] = ...,  and each call passes h = (height + 15) // 16

#include "plan/plain_sizes.h"

#include <numeric>

#include "arith/analyzer.h"
#include "arith/simplify.h"
#include "arith/typical.h"
#include "support/containers.h"
#include "support/limits.h"

namespace kiln {
namespace {

/// Each is one more argument of the kernel. Any others stay in its code.
constexpr size_t kMostNamedOffsets = 8;

/// Up to here, an offset leaves an ordinary tensor's indices within 32 bits.
constexpr int64_t kSmallOffset = int64_t{1} << 30;

/// A formula with more nodes than this costs more in every proof than any proof could gain from it.
constexpr int kLongFormula = 12;

void for_each_size(const Group& group, FunctionRef<void(const Expr&)> visit) {
  for (const Stage& stage : group.stages) {
    std::ranges::for_each(extents_of(stage.all_axes()), visit);
    for (const Buffer& buffer : concatenated(stage.inputs(), stage.outputs))
      std::ranges::for_each(sizes_of(buffer), visit);
  }
}

/// Tells which integers the host may compute in a kernel's place.
class HostFormulas {
 public:
  explicit HostFormulas(const Group& group) {
    for_each_size(group, [&](const Expr& size) {
      walk(size, [&](const Expr& node) {
        if (node->op == Op::Cast) casts_in_sizes_.emplace(node, true);
      });
    });
  }

  /// A cast in a value is meant to wrap, which the host's arithmetic does not.
  bool has(const Expr& node) const {
    if (node->type != kIndex || node->variable_bits == 0 || !is_size(node)) return false;
    bool wraps = false;
    walk(node, [&](const Expr& part) { wraps |= part->op == Op::Cast && !casts_in_sizes_.contains(part); });
    return !wraps;
  }

 private:
  ExprMap<bool> casts_in_sizes_;
};

/// The largest formulas in the group, apart from sums and products of them.
std::vector<Expr> size_atoms(const Group& group) {
  const HostFormulas formulas(group);
  std::vector<Expr> atoms;
  const auto look_in = [&](const Expr& expr) {
    search(expr, [&](const Expr& node) {
      const bool is_atom = !has(node->op, OpFlag::Polynomial) && formulas.has(node);
      if (is_atom && index_of(atoms, node) == atoms.size()) atoms.push_back(node);
      return !is_atom && node->variable_bits != 0;
    });
  };
  for_each_size(group, look_in);
  for (const Stage& stage : group.stages) stage.for_each_expr(look_in);
  return atoms;
}

/// Names every long formula, whatever it is related to. Multiples of one sum, and that sum with a constant
/// added, share a name.
void name_long_formulas(PlainGroup& plain) {
  const HostFormulas formulas(plain.group);
  ExprMap<Expr> names;
  const auto name = [&](const Expr& formula) {
    Expr& known = names[formula];
    if (!known.defined()) known = plain.name("size", formula);
    return known;
  };
  const auto name_sum = [&](const Linear& sum) {
    int64_t factor = 0;
    for (const Term& term : sum.terms()) factor = std::gcd(factor, term.coefficient);
    if (sum.terms().front().coefficient < 0) factor = -factor;
    return Linear(Term{name(sum.split_by(factor).first.expr()), factor});
  };
  const auto shorten = [&](const Expr& node, ExprRewrite recurse) {
    if (node->size <= kLongFormula) return node;
    if (!has(node->op, OpFlag::Polynomial) || !is_index(node))
      return formulas.has(node) ? name(node) : map_operands(node, recurse);
    const Linear whole = Linear::of(node);
    const Linear sizes = whole.select([&](const Term& term) { return formulas.has(term.atom); });
    const bool is_long = sizes.terms().size() > 1 && sizes.expr()->size > kLongFormula;
    Linear result = is_long ? name_sum(sizes) + whole.constant() : whole.constant();
    const Linear rest = is_long ? whole - sizes : whole;
    for (const Term& term : rest.terms()) {
      Linear product = term.coefficient;
      for (const Expr& factor : factors_of(term.atom)) {
        product = product * Linear::of(has(factor->op, OpFlag::Polynomial) ? map_operands(factor, recurse)
                                                                           : recurse(factor));
      }
      result = result + product;
    }
    return names.empty() ? node : result.expr();
  };
  plain.group.map_sizes([&](const Expr& expr) { return rewrite_top_down(expr, shorten); });
}

/// `size` with `name` wherever it has the formula, or a further quotient of it: (x + 31) // 32 is
/// (name + 1) // 2 if the formula is (x + 15) // 16.
Expr in_terms_of(const Expr& size, const Expr& formula, const Expr& name) {
  return rewrite_top_down(size, [&](const Expr& node, ExprRewrite recurse) {
    if (equal(node, formula)) return name;
    if (node->op == Op::FloorDiv && formula->op == Op::FloorDiv && node->type == kIndex) {
      const int64_t unit = formula->operands[1].as_int().value_or(0);
      const int64_t divisor = node->operands[1].as_int().value_or(0);
      if (unit > 0 && divisor > 0 && divisor % unit == 0) {
        const auto [more, rest] = Linear::of(node->operands[0] - formula->operands[0]).split_by(unit);
        if (rest.is_zero()) return (Linear::of(name) + more).expr() / (divisor / unit);
      }
    }
    return map_operands(node, recurse);
  });
}

}  // namespace

Expr PlainGroup::name(std::string wanted, const Expr& size, Range bounds) {
  const Expr value = original_of(size);
  Range range = intersect(Analyzer().range(value), bounds);
  range.max = std::max(range.min, range.max);
  // Where nobody has bounded it, one range serves every layer.
  constexpr int64_t kUnbounded = 1 << 20;
  constexpr int64_t kLargestDim = std::numeric_limits<int32_t>::max();
  if (range.max >= kUnbounded) range.max = std::max(range.max, kLargestDim);
  const Expr dimension = estimated_dim(std::move(wanted), range.min, range.max, typical(value));
  values.emplace(dimension, value);
  return dimension;
}

void name_formulas(PlainGroup& plain) {
  std::vector<Expr> atoms = size_atoms(plain.group);
  for (size_t i = 0; i < atoms.size(); ++i) {
    const Expr formula = atoms[i];
    if (is_dim(formula)) continue;
    // If its dimensions were left anywhere else, a proof might need to know how the two are related.
    const std::vector<Expr> dims = variables_of(formula);
    const Expr name = plain.name(name_of(dims[0]), formula);
    const auto rename = [&](const Expr& size) { return in_terms_of(size, formula, name); };
    const std::vector<Expr> renamed = map(atoms, rename);
    if (std::ranges::any_of(renamed, [&](const Expr& atom) { return uses_any(atom, dims); })) continue;
    plain.group.map_sizes(rename);
    atoms = renamed;
  }
  name_long_formulas(plain);
}

void name_offsets(PlainGroup& plain, int64_t alignment) {
  BufferMap<Buffer> opened;
  for (const Buffer& tensor : concatenated(plain.group.results, plain.group.inputs())) {
    const std::optional<Strides>& strides = tensor->strides;
    if (!strides || opened.size() == kMostNamedOffsets) continue;
    const Linear offset = Linear::of(strides->offset);
    const Range range = Analyzer().range(offset);
    if (range.min < 0) continue;
    int64_t unit = std::gcd(alignment, offset.constant());
    for (const Term& term : offset.terms()) unit = std::gcd(unit, term.coefficient);
    const Expr count =
        dim("offset", 0, (range.max <= kSmallOffset ? kSmallOffset : limits::kElements) / unit);
    plain.values.emplace(count, plain.original_of(simplify(strides->offset / unit)));
    opened.emplace(tensor,
                   edited(tensor, [&](TensorNode& node) { node.strides = {count * unit, strides->steps}; }));
  }
  if (opened.empty()) return;
  plain.group.map_buffers(
      [&](const Buffer& buffer) { return opened.contains(buffer) ? opened.at(buffer) : buffer; });
}

}  // namespace kiln
