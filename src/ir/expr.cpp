// Nodes: their derived fields, identity and order. The constructors that check and fold are in construct.cpp.
#include "ir/expr.h"

#include "ir/stmt.h"
#include "support/containers.h"
#include "support/error.h"
#include "support/limits.h"

namespace kiln {
namespace {

uint64_t mix(uint64_t hash, uint64_t value) {
  hash = (hash ^ value) * 0x9e3779b97f4a7c15;
  return hash ^ (hash >> 29);
}

/// A number that tells payloads of one kind apart.
int64_t key_of(const Payload& payload) {
  return std::visit(Overloaded{
                        [](std::monostate) -> int64_t { return 0; },
                        [](const Constant& constant) { return constant.value.bits; },
                        [](const Variable& variable) { return variable.id; },
                        [](const Buffer& buffer) { return buffer->id; },
                        [](const PrefetchHint& hint) { return hint.buffer->id * 4 + hint.cache_level; },
                        [](const ReductionResult& result) {
                          return result.id * 1024 + static_cast<int64_t>(result.position);
                        },
                        [](const std::shared_ptr<const Intrinsic>& intrinsic) {
                          return intrinsic->description.outputs[0]->id;
                        },
                    },
                    payload);
}

}  // namespace

const Buffer& ExprNode::buffer() const {
  return op == Op::Prefetch ? std::get<PrefetchHint>(payload).buffer : std::get<Buffer>(payload);
}

Expr make_node(Op op, Type type, std::vector<Expr> operands, Payload payload) {
  auto node = std::make_shared<ExprNode>(ExprNode{op, type, std::move(operands), std::move(payload)});
  const auto key = static_cast<uint64_t>(key_of(node->payload));
  node->hash =
      mix(mix(mix(static_cast<uint64_t>(op) + 1, static_cast<uint64_t>(type.element)), type.lanes), key);
  node->variable_bits = op == Op::Var ? uint64_t{1} << (key % 64) : 0;
  node->reads_memory = op == Op::Load;
  for (const Expr& operand : node->operands) {
    node->hash = mix(node->hash, operand->hash);
    node->variable_bits |= operand->variable_bits;
    node->reads_memory |= operand->reads_memory;
    node->size = std::min(node->size + operand->size, 1 << 29);
    node->depth = std::max(node->depth, static_cast<int16_t>(operand->depth + 1));
  }
  if (node->depth > limits::kExpressionDepth) {
    fail<UnsupportedError>("an expression nests more than {} deep", limits::kExpressionDepth);
  }
  return Expr(std::move(node));
}

DType Expr::dtype() const { return node_->type.element; }

std::optional<int64_t> Expr::as_int() const {
  if (node_->op != Op::Const || is_float(dtype())) return std::nullopt;
  return node_->value().bits;
}

int compare(const Expr& a, const Expr& b) {
  if (identical(a, b)) return 0;
  const auto head = [](const Expr& expr) {
    return std::tuple(expr->op, expr->type.element, expr->type.lanes, key_of(expr->payload),
                      expr->operands.size());
  };
  if (const auto order = head(a) <=> head(b); order != 0) return order < 0 ? -1 : 1;
  for (size_t i = 0; i < a->operands.size(); ++i) {
    if (const int order = compare(a->operands[i], b->operands[i])) return order;
  }
  return 0;
}

bool equal(const Expr& a, const Expr& b) { return a->hash == b->hash && compare(a, b) == 0; }

bool equal(const std::vector<Expr>& a, const std::vector<Expr>& b) {
  return std::ranges::equal(a, b, ExprEqual{});
}

std::vector<Expr> conjuncts(const Expr& condition) {
  if (is_true(condition)) return {};
  if (condition->op != Op::And) return {condition};
  return concatenated(conjuncts(condition->operands[0]), conjuncts(condition->operands[1]));
}

Expr all_of(const std::vector<Expr>& conditions) {
  Expr all = true;
  for (const Expr& condition : conditions) all = all & condition;
  return all;
}

}  // namespace kiln
