#include "host/size_writer.h"

#include "support/containers.h"
#include "support/error.h"

namespace kiln {
namespace {

using Kind = runtime::Size::Kind;

std::optional<Kind> kind_of(Op op) {
  switch (op) {
    case Op::Add: return Kind::Add;
    case Op::Sub: return Kind::Sub;
    case Op::Mul: return Kind::Mul;
    case Op::FloorDiv: return Kind::Div;
    case Op::FloorMod: return Kind::Mod;
    case Op::Min: return Kind::Min;
    case Op::Max: return Kind::Max;
    case Op::Lt: return Kind::Less;
    case Op::Eq: return Kind::Equal;
    default: return std::nullopt;
  }
}

/// Rewrites an operation that the runtime lacks in terms of those that it has, with booleans as 0 and 1. The
/// result is an empty `Expr` if there is no such form.
Expr spelled_out(const Expr& size) {
  const auto number = [&](size_t i) { return cast(DType::I64, size->operands[i]); };
  const auto sign = [&](size_t i) { return min(max(number(i), -1), 1); };
  const bool is_logical = size.dtype() == DType::Bool;
  switch (size->op) {
    case Op::Neg: return 0 - number(0);
    case Op::Abs: return number(0) * sign(0);
    case Op::Le: return 1 - cast(DType::I64, number(1) < number(0));
    case Op::Ne: return 1 - cast(DType::I64, number(0) == number(1));
    case Op::Not: return (is_logical ? 1 : -1) - number(0);
    case Op::And: return is_logical ? min(number(0), number(1)) : Expr();
    case Op::Or: return is_logical ? max(number(0), number(1)) : Expr();
    case Op::Div: return abs(number(0)) / abs(number(1)) * sign(0) * sign(1);
    case Op::Rem: return number(0) - trunc_div(number(0), number(1)) * number(1);
    case Op::Select:
    case Op::IfThenElse: return number(0) * number(1) + (1 - number(0)) * number(2);
    case Op::Cast: return is_logical ? size->operands[0] != 0 : size->operands[0];
    default: return {};
  }
}

}  // namespace

void SizeWriter::declare(const Expr& dim) {
  if (ids_.contains(dim)) return;
  ids_.emplace(dim, program_.sizes.size());
  program_.sizes.push_back({.kind = Kind::Dim, .value = static_cast<int64_t>(program_.dims.size())});
  program_.dims.push_back({name_of(dim), dim->variable().min, dim->variable().max});
}

Expr SizeWriter::abbreviated(const Expr& size) {
  if (size->operands.empty()) return size;
  const auto [entry, is_new] = abbreviations_.try_emplace(size);
  if (is_new) {
    entry->second = make_var("size");
    ids_.emplace(entry->second, add(size));
  }
  return entry->second;
}

runtime::SizeId SizeWriter::add(const Expr& size) {
  if (const auto found = ids_.find(size); found != ids_.end()) return found->second;
  if (size->op == Op::Var) {
    fail("no input has the dimension '{}' as an extent, so nothing gives its value", name_of(size));
  }
  runtime::Size step;
  if (const auto value = size.as_int()) {
    step.value = *value;
  } else if (const auto kind = is_float(size.dtype()) ? std::nullopt : kind_of(size->op)) {
    step = {.kind = *kind, .left = add(size->operands[0]), .right = add(size->operands[1])};
  } else {
    const Expr simpler = is_float(size.dtype()) ? Expr() : spelled_out(size);
    if (!simpler.defined()) {
      fail<UnsupportedError>("a size is computed as {}, but sizes take only integer arithmetic",
                             to_string(size));
    }
    return ids_[size] = add(simpler);
  }
  program_.sizes.push_back(step);
  return ids_[size] = static_cast<runtime::SizeId>(program_.sizes.size() - 1);
}

std::vector<runtime::SizeId> SizeWriter::add(const Shape& shape) {
  return map(shape, [&](const Expr& extent) { return add(extent); });
}

}  // namespace kiln
