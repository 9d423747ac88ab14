#include "targets/gpu/c/symbols.h"

#include <bit>

#include "ir/traverse.h"
#include "support/containers.h"

namespace kiln::gpu {
namespace {

constexpr int64_t kMostAlignment = 1 << 10;

/// The distance from each lane of an index to the next, if that is a constant.
std::optional<int64_t> lane_stride(const Expr& index) {
  if (index->type.lanes == 1 || index->op == Op::Broadcast) return 0;
  if (index->op == Op::Ramp) return index->operands[1].as_int();
  if (index->op != Op::Add && index->op != Op::Sub) return std::nullopt;
  const auto left = lane_stride(index->operands[0]);
  const auto right = lane_stride(index->operands[1]);
  return left && right ? std::optional(*left + (index->op == Op::Add ? *right : -*right)) : std::nullopt;
}

/// Whether the name cannot be a keyword or a built-in function. Few of those have at most two letters before
/// any digits, and none ends in an underscore and digits.
bool is_safe(std::string_view name) {
  const size_t stem = name.find_last_not_of("0123456789") + 1;
  const bool is_numbered = stem < name.size() && name[stem - 1] == '_';
  return is_numbered ||
         (stem <= 2 && name != "if" && name != "do" && name != "or" && name != "hi" && name != "lo");
}

}  // namespace

bool is_vector_type(Type type) {
  return type.element != DType::Bool && type.lanes > 1 && type.lanes <= 16 &&
         std::has_single_bit(static_cast<unsigned>(type.lanes));
}

Expr lane_of(const Expr& index, int lane) {
  if (index->type.lanes == 1) return index;
  if (index->op == Op::Broadcast) return index->operands[0];
  if (index->op == Op::Ramp) return index->operands[0] + index->operands[1] * lane;
  if (index->op == Op::Var || index->op == Op::Load) return {};
  const std::vector<Expr> operands =
      map(index->operands, [&](const Expr& operand) { return lane_of(operand, lane); });
  return std::ranges::all_of(operands, &Expr::defined) ? with_operands(index, operands) : Expr();
}

Expr dense_base(const Expr& index) { return lane_stride(index) == 1 ? lane_of(index, 0) : Expr(); }

bool is_texel(const Expr& load) {
  const Indices& at = load->operands;
  return at[0]->type.lanes == 1 && at[1]->type.lanes == 1 && at[2]->type.lanes == kTexelLanes &&
         dense_base(at[2]).defined() && is_int(dense_base(at[2]), 0);
}

Symbols::Symbols(const Function& kernel) : taken_{kernel.name} {
  for (const Let* let : find_all<Let>(kernel.body)) {
    if (!let->value.defined()) continue;
    if (let->value->type.lanes == 1) alignments_[let->var] = alignment_of(let->value);
    if (is_data(let->value)) data_[let->var] = true;
  }

  // Registers have no addresses, so an array of vectors is reached by whole vectors or by constants.
  std::vector<Element> accesses;
  map_elements(kernel.body, [&](const Element& element) {
    if (element.buffer->scope == Scope::Local) accesses.push_back(element);
    return element;
  });
  for (const auto& [buffer, indices] : accesses) {
    if (!is_vector_type({buffer.dtype(), indices[0]->type.lanes}) || !dense_base(indices[0]).defined()) {
      continue;
    }
    local_lanes_[buffer] = std::max(lanes_of(buffer), indices[0]->type.lanes);
  }
  for (const auto& [buffer, indices] : accesses) {
    const Expr base = dense_base(indices[0]);
    const bool is_whole =
        base.defined() && indices[0]->type.lanes == lanes_of(buffer) && is_multiple(base, lanes_of(buffer));
    if (!is_whole && (indices[0]->variable_bits != 0 || indices[0]->reads_memory)) local_lanes_.erase(buffer);
  }
}

std::string Symbols::fresh(std::string_view wanted) {
  std::string stem;
  for (const unsigned char c : wanted.substr(0, 32)) {
    const bool is_letter = c < 128 && std::isalpha(c) != 0;
    if (is_letter || (!stem.empty() && std::isdigit(c) != 0)) {
      stem += static_cast<char>(std::tolower(c));
    } else if (!stem.empty() && stem.back() != '_') {
      stem += '_';
    }
  }
  if (stem.ends_with('_')) stem.pop_back();
  if (stem.empty()) stem = "t";
  std::string name = stem;
  const char* const separator = stem.size() == 1 ? "" : "_";
  for (int number = 0; !is_safe(name) || !taken_.insert(name).second; ++number) {
    name = fmt::format("{}{}{}", stem, separator, number);
  }
  return name;
}

const std::string& Symbols::of(const Buffer& buffer) {
  const auto [entry, is_new] = buffers_.try_emplace(buffer);
  if (is_new) entry->second = fresh(buffer.name());
  return entry->second;
}

const std::vector<std::string>& Symbols::define(const Expr& var, bool is_by_lanes) {
  std::vector<std::string>& names = variables_[var] = {};
  for (int lane = 0; lane < (is_by_lanes ? var->type.lanes : 1); ++lane) names.push_back(fresh(name_of(var)));
  return names;
}

bool Symbols::is_data(const Expr& value) const {
  return value->reads_memory ||
         (!data_.empty() &&
          std::ranges::any_of(variables_of(value), [&](const Expr& var) { return data_.contains(var); }));
}

bool Symbols::is_multiple(const Expr& index, int64_t factor) const {
  return alignment_of(index) % factor == 0;
}

int64_t Symbols::alignment_of(const Expr& index) const {
  if (!is_integer(index.dtype())) return 1;
  const auto operand = [&](size_t i) { return alignment_of(index->operands[i]); };
  switch (index->op) {
    case Op::Const: return std::gcd(index->value().bits % kMostAlignment, kMostAlignment);
    case Op::Var: return alignments_.contains(index) ? alignments_.at(index) : 1;
    case Op::Cast:
    case Op::Neg: return operand(0);
    case Op::Mul: return std::min(operand(0) * operand(1), kMostAlignment);
    case Op::Add:
    case Op::Sub:
    case Op::Rem:
    case Op::FloorMod:
    case Op::Min:
    case Op::Max: return std::min(operand(0), operand(1));
    case Op::Select:
    case Op::IfThenElse: return std::min(operand(1), operand(2));
    default: return 1;
  }
}

}  // namespace kiln::gpu
