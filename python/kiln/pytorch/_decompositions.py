"""How PyTorch is to write the operators that the table lacks in terms of those that it has."""

import functools
from collections.abc import Callable
from typing import Any

import torch
from torch._decomp import core_aten_decompositions, get_decompositions

from kiln.pytorch import _operators  # noqa: F401
from kiln.pytorch._table import ROWS

aten = torch.ops.aten
functional = torch.nn.functional

# PyTorch can decompose these too, though it does not for Core ATen.
_BEYOND_THE_CORE = """
    _batch_norm_no_update _batch_norm_with_update _batch_norm_with_update_functional _native_batch_norm_legit
    _native_batch_norm_legit_functional batch_norm_backward native_batch_norm
    _upsample_nearest_exact1d _upsample_nearest_exact2d _upsample_nearest_exact3d
    upsample_bicubic2d upsample_bilinear2d upsample_linear1d upsample_trilinear3d
    upsample_nearest1d upsample_nearest2d upsample_nearest3d
    addmv clamp_max clamp_min dist index_add
    narrow_copy new_empty_strided permute_copy unbind_copy view_copy as_strided_copy
    tril_indices triu_indices
"""


def _multi_head_attention(
    query: Any,
    key: Any,
    value: Any,
    width: int,
    heads: int,
    in_weight: Any,
    in_bias: Any,
    out_weight: Any,
    out_bias: Any,
    mask: Any = None,
    need_weights: bool = True,
    average_attn_weights: bool = True,
    mask_type: int | None = None,
) -> Any:
    """The inference path of `nn.MultiheadAttention`. Its mask hides a key wherever it is not zero."""
    if query.is_nested:
        return NotImplemented
    q, k, v = (
        functional.linear(x, weight, bias).unflatten(-1, (heads, -1)).transpose(1, 2)
        for x, weight, bias in zip((query, key, value), in_weight.chunk(3), in_bias.chunk(3), strict=True)
    )
    scores = q @ k.transpose(2, 3) * (width // heads) ** -0.5
    if mask is not None:
        is_by_sequence = mask.ndim == 2 and mask_type == 1
        scores = scores.masked_fill((mask[:, None, None] if is_by_sequence else mask).bool(), -torch.inf)
    weights = scores.softmax(-1)
    output = functional.linear((weights @ v).transpose(1, 2).flatten(2), out_weight, out_bias)
    if not need_weights:
        return output, query.new_empty(0)
    return output, weights.mean(1) if average_attn_weights else weights


def _encoder_layer(
    x: Any,
    width: int,
    heads: int,
    in_weight: Any,
    in_bias: Any,
    out_weight: Any,
    out_bias: Any,
    uses_gelu: bool,
    norms_first: bool,
    epsilon: float,
    *rest: Any,
) -> Any:
    """The inference path of `nn.TransformerEncoderLayer`."""
    if x.is_nested:
        return NotImplemented
    first_norm, second_norm, up, down = (rest[i : i + 2] for i in range(0, 8, 2))
    mask, mask_type = (*rest[8:], None, None)[:2]

    def attend(y: Any) -> Any:
        projections = (in_weight, in_bias, out_weight, out_bias)
        return _multi_head_attention(y, y, y, width, heads, *projections, mask, False, False, mask_type)[0]

    def feed_forward(y: Any) -> Any:
        return functional.linear(
            (functional.gelu if uses_gelu else functional.relu)(functional.linear(y, *up)), *down
        )

    for block, (weight, bias) in ((attend, first_norm), (feed_forward, second_norm)):
        norm = functools.partial(
            functional.layer_norm, normalized_shape=(width,), weight=weight, bias=bias, eps=epsilon
        )
        x = x + block(norm(x)) if norms_first else norm(x + block(x))
    return x


def _add_batch_of_products(bias: Any, a: Any, b: Any, *, beta: Any = 1, alpha: Any = 1) -> Any:
    return torch.addmm(bias, a.transpose(0, 1).flatten(1), b.flatten(0, 1), beta=beta, alpha=alpha)


def _weight_norm_gradients(gradient: Any, direction: Any, length: Any, norms: Any, axis: int) -> Any:
    others = [other for other in range(direction.ndim) if other != axis % direction.ndim]
    of_length = (gradient * direction).sum(others, keepdim=True) if others else gradient * direction
    of_length = of_length / norms
    of_direction = length / norms * (gradient - direction * (of_length / norms))
    return of_direction.to(direction.dtype), of_length.to(length.dtype)


def _adaptive_max_gradient(rank: int, gradient: Any, x: Any, positions: Any) -> Any:
    cells = x.new_zeros(x.shape).flatten(-rank)
    return cells.scatter_add(-1, positions.flatten(-rank), gradient.flatten(-rank)).view(x.shape)


def _random_integers(low: int, high: int, shape: Any, dtype: Any = torch.int64, **options: Any) -> Any:
    if high - low > 2**32:
        return NotImplemented
    return (torch.rand(shape, dtype=torch.float64, **options) * (high - low)).long().add(low).to(dtype)


def _unless_of_integers(linspace: Callable[..., Any]) -> Callable[..., Any]:
    """PyTorch's decomposition rounds otherwise than eager mode, and an integer may then be off by one."""

    def decompose(*arguments: Any, dtype: Any = None, **options: Any) -> Any:
        is_whole = dtype is not None and not dtype.is_floating_point and not dtype.is_complex
        return NotImplemented if is_whole else linspace(*arguments, dtype=dtype, **options)

    return decompose


@functools.cache
def decompositions() -> dict[Any, Callable[..., Any]]:
    table = dict(core_aten_decompositions().items())
    table |= get_decompositions([getattr(aten, name) for name in _BEYOND_THE_CORE.split()])
    table |= {
        aten._native_multi_head_attention.default: _multi_head_attention,
        aten._transformer_encoder_layer_fwd.default: _encoder_layer,
        aten._weight_norm_interface_backward.default: _weight_norm_gradients,
        aten.adaptive_max_pool2d_backward.default: functools.partial(_adaptive_max_gradient, 2),
        aten.adaptive_max_pool3d_backward.default: functools.partial(_adaptive_max_gradient, 3),
        aten.addbmm.default: _add_batch_of_products,
        aten.randint.default: functools.partial(_random_integers, 0),
        aten.randint.low: _random_integers,
    }
    for form in (
        getattr(aten.linspace, name)
        for name in ("default", "Tensor_Tensor", "Tensor_Scalar", "Scalar_Tensor")
    ):
        table[form] = _unless_of_integers(table[form])
    return {operator: function for operator, function in table.items() if operator not in ROWS}
