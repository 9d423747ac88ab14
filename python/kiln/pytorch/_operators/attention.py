"""The fused forms of `scaled_dot_product_attention`, which differ by device, and their gradients."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import kiln
from kiln import Expr, Tensor, _library, ops
from kiln.pytorch._table import Call, are_same, row, widened
from kiln.pytorch._types import typed

_FORMS = [
    f"_scaled_dot_product_{form}"
    for form in ("flash_attention_for_cpu", "flash_attention", "efficient_attention", "cudnn_attention")
]


def _by_name(call: Call, arguments: Sequence[Any]) -> dict[str, Any]:
    """The forms agree on the names of their arguments, and not on their order."""
    names = (parameter.name for parameter in call.node.target._schema.arguments)
    return dict(zip(names, arguments, strict=True))


@dataclass
class Attention:
    """Operands are [batch, heads, length, width]."""

    query: Tensor
    key: Tensor
    value: Tensor
    mask: Tensor | None
    is_causal: bool
    scale: float | None

    @staticmethod
    def of(given: Mapping[str, Any]) -> "Attention":
        if given["dropout_p"] > 0 or given.get("return_debug_mask"):
            raise kiln.UnsupportedError("with dropout or a debug mask")
        if isinstance(given["scale"], Expr):
            raise kiln.UnsupportedError("with a symbolic scale")
        query, key, value = (widened(given[name]) for name in ("query", "key", "value"))
        mask = given.get("attn_mask") or given.get("attn_bias")
        mask = mask and ops.broadcast_to(mask, (*mask.shape[:-1], key.shape[2]))
        return Attention(query, key, value, mask, given["is_causal"], given["scale"])

    def output_and_scores(self) -> tuple[Tensor, Tensor]:
        return _library.attention(self.query, self.key, self.value, self.mask, self.is_causal, self.scale)

    def for_each_head(self, x: Tensor) -> Tensor:
        """Keys or values, repeated for the heads that share them."""
        heads = self.query.shape[1]
        if are_same([heads], [x.shape[1]]):
            return x
        sharing = heads // x.shape[1]
        return kiln.compute((x.shape[0], heads, *x.shape[2:]), lambda b, h, i, j: x[b, h // sharing, i, j])

    def over_sharing_heads(self, gradient: Tensor) -> Tensor:
        batch, heads, *rest = gradient.shape
        shared = self.key.shape[1]
        if are_same([heads], [shared]):
            return gradient
        return ops.reduce_sum(ops.reshape(gradient, (batch, shared, heads // shared, *rest)), 2)


@row(*_FORMS)
def attend(call: Call, *arguments: Any) -> list[Tensor]:
    output, scores = Attention.of(_by_name(call, arguments)).output_and_scores()
    # A query that sees no key gets 0, so that its weights come out as zeros again.
    peak = call.map(lambda top: kiln.select(top == -math.inf, 0, top), ops.reduce_max(scores, 3, True))
    total = ops.reduce_sum(call.map(lambda score, top: kiln.exp(score - top), scores, peak), 3, True)
    log_total = call.map(lambda top, t: kiln.select(t == 0, 0, top + kiln.log(t)), peak, total)
    # Some forms pad this to whole blocks of queries, or leave it empty.
    shape = call.translator.shape_of(call.traced(1))
    padded = ops.pad(log_total, [(0, 0), (0, 0), (0, shape[2] - scores.shape[2]), (0, 0)])
    return [output, ops.reshape(padded, shape)]


def _transposed(x: Tensor) -> Tensor:
    return ops.transpose(x, (0, 1, 3, 2))


@row(*(f"{form}_backward" for form in _FORMS))
def attention_gradients(call: Call, *arguments: Any) -> list[Tensor]:
    """Five products. The weights were not saved, and come from the scores and the logarithm of their sums."""
    given = _by_name(call, arguments)
    attention = Attention.of(given)
    gradient, output, saved = map(widened, (arguments[0], given["out"], given["logsumexp"]))
    key, value = map(attention.for_each_head, (attention.key, attention.value))
    _, scores = attention.output_and_scores()
    log_total = ops.slice(ops.reshape(saved, (*saved.shape[:3], 1)), 2, 0, scores.shape[2])
    weights = call.map(lambda score, total: kiln.exp(score - total), scores, log_total)

    mean = ops.reduce_sum(ops.multiply(gradient, output), 3, True)
    of_scores = ops.multiply(weights, ops.subtract(ops.matmul(gradient, _transposed(value)), mean))
    scale = 1 / kiln.sqrt(typed(key.shape[3], "float64")) if attention.scale is None else attention.scale
    of_products = call.map(lambda v, by: v * by, of_scores, scale)
    gradients = [
        ops.matmul(of_products, key),
        attention.over_sharing_heads(ops.matmul(_transposed(of_products), attention.query)),
        attention.over_sharing_heads(ops.matmul(_transposed(weights), gradient)),
    ]
    # One form gives the mask's gradient too.
    return [*gradients, of_scores][: len(call.node.meta["val"])]
