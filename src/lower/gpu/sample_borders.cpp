// sample-borders takes the branch out of a texture's padding with zeros. The sampler gives zero above an
// image and to its left. Below and to the right may lie the next chunk's rows, or what another tensor left,
// so there the row becomes -1.
//
//   if_then_else(1 <= h and h < 8, x[h - 1, w, l], 0.0)   =>   x[select(h < 8, h - 1, -1), w, l]
#include "arith/analyzer.h"
#include "ir/traverse.h"
#include "lower/gpu/passes.h"
#include "lower/gpu/zeros.h"
#include "support/containers.h"

namespace kiln {
namespace {

class Sampler {
 public:
  Stmt run(const Stmt& stmt) {
    const auto sample_all = [&](const Expr& expr) {
      return rewrite(expr, [&](const Expr& node) {
        const bool pads = node->op == Op::IfThenElse && node->operands[0]->type == kBool &&
                          !node->operands[0]->reads_memory && is_all_zeros(node->operands[2]);
        const Expr sampled = pads ? sample(node->operands[0], node->operands[1]) : Expr();
        return sampled.defined() ? sampled : node;
      });
    };
    return map_own_exprs(map_children(stmt, analyzer_, [&](const Stmt& child) { return run(child); }),
                         sample_all);
  }

 private:
  /// `value` where `inside` holds and zero elsewhere, if it is a read of a texture.
  Expr sample(const Expr& inside, const Expr& value) {
    if (value->op == Op::Cast) {
      const Expr sampled = sample(inside, value->operands[0]);
      return sampled.defined() ? cast(value.dtype(), sampled) : sampled;
    }
    if (value->op != Op::Load || !is_texture(value->buffer())) return {};
    const Expr& y = value->operands[0];
    const Expr& x = value->operands[1];
    if (!is_index(y) || !is_index(x)) return {};
    const auto is_needed = [&](const Expr& condition) {
      const Analyzer::Scope scope(analyzer_);
      analyzer_.assume(negated(condition));
      return !analyzer_.can_prove(x < 0) && !analyzer_.can_prove(y < 0);
    };
    // The row is the same for all chunks of NHWC4c, so its choice can leave the innermost loop.
    return value->buffer()(
        {select(all_of(filter(conjuncts(inside), is_needed)), y, -1), x, value->operands[2]});
  }

  Analyzer analyzer_;
};

}  // namespace

Function sample_borders(const Function& function, const GpuLimits&) {
  if (std::ranges::none_of(function.inputs, is_texture)) return function;
  return function.with_body(Sampler().run(function.body));
}

}  // namespace kiln
