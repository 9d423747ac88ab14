// widen-halves does in float32, and rounds, each float16 operation that the device lacks: `exp(h)` becomes
// `float16(exp(float32(h)))`. On a device without float16 arithmetic, that is all of them.
#include "ir/traverse.h"
#include "lower/gpu/passes.h"
#include "support/containers.h"

namespace kiln {
namespace {

Expr widened(const Expr& value) { return value.dtype() == DType::F16 ? cast(DType::F32, value) : value; }

Expr widen(const Expr& node, bool has_arithmetic) {
  if (node->op == Op::Cast) {
    const Expr& value = node->operands[0];
    const bool has_half = node.dtype() == DType::F16 || value.dtype() == DType::F16;
    const bool has_float = node.dtype() == DType::F32 || value.dtype() == DType::F32;
    return has_half && !has_float ? cast(node.dtype(), cast(DType::F32, value)) : node;
  }
  const bool computes = has(node->op, OpFlag::Lanewise) && !has(node->op, OpFlag::Passes);
  if (!computes || node->operands[0].dtype() != DType::F16) return node;
  if (has_arithmetic && has(node->op, OpFlag::HasHalfForm)) return node;
  return cast(node.dtype(), make(node->op, map(node->operands, widened)));
}

}  // namespace

Function widen_halves(const Function& function, const GpuLimits& limits) {
  return function.with_body(map_exprs(function.body, [&](const Expr& expr) {
    return rewrite(expr, [&](const Expr& node) { return widen(node, limits.has_half_arithmetic); });
  }));
}

}  // namespace kiln
