#include "graph/narrow_products/rescaling.h"

namespace kiln {

void Rescaling::scale(Stage& sums, const Expr& scale) {
  const Expr real = cast(DType::F32, sums.value());
  sums.value() = real * stages_.folded("scales", scale, sums.axes);
  if (stages_.is_constant(scale)) scaled_.emplace(sums.output(), Scaled{sums.axes, real, scale, Expr()});
}

std::optional<Rescaling::Scaled> Rescaling::behind(const Expr& load, const Stage& reader) const {
  const auto found = load->op == Op::Load ? scaled_.find(load->buffer()) : scaled_.end();
  if (found == scaled_.end() || readers_.at(load->buffer()).size() != 1) return std::nullopt;
  const auto& [axes, sums, scale, offset] = found->second;
  const Substitution there = pair_up(vars_of(axes), load->operands);
  Scaled own{reader.axes, substitute(sums, there), substitute(scale, there),
             offset.defined() ? substitute(offset, there) : offset};
  return stages_.is_constant(own.scale) && (!offset.defined() || stages_.is_constant(own.offset))
             ? std::optional(own)
             : std::nullopt;
}

void Rescaling::follow(Stage& map) {
  if (scaled_.empty()) return;
  const Expr value = map.value();
  if (auto copied = behind(value, map)) scaled_.emplace(map.output(), *copied);
  for (size_t side = 0; value->op == Op::Add && side < 2; ++side) {
    auto biased = behind(value->operands[side], map);
    const Expr& bias = value->operands[1 - side];
    if (!biased || biased->offset.defined() || !stages_.is_constant(bias)) continue;
    biased->offset = bias;
    scaled_.emplace(map.output(), *biased);
  }
  // Under a condition, the constants might be out of bounds where it fails.
  map.value() = rewrite_top_down(value, [&](const Expr& node, ExprRewrite recurse) {
    if (node->op == Op::IfThenElse) return node;
    const auto quotient = node->op == Op::Round ? node->operands[0] : Expr();
    const auto scaled =
        quotient.defined() && quotient->op == Op::Div ? behind(quotient->operands[0], map) : std::nullopt;
    if (!scaled || !stages_.is_constant(quotient->operands[1])) return map_operands(node, recurse);
    const auto in_steps = [&](const std::string& name, const Expr& part) {
      return stages_.folded(name, part / quotient->operands[1], map.axes);
    };
    const Expr factor = in_steps("scales", scaled->scale);
    return round(scaled->offset.defined() ? fma(scaled->sums, factor, in_steps("biases", scaled->offset))
                                          : scaled->sums * factor);
  });
}

}  // namespace kiln
