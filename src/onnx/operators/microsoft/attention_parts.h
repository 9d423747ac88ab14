#pragma once

#include <optional>

#include "onnx/operators.h"

namespace kiln::onnx {

// What ONNX Runtime's attention operators share.

/// Nothing for the default, which a scale of 0 also asks for.
std::optional<double> read_score_scale(Node& node);

/// An input of one integer as an extent. The model is never specialised on it.
Expr read_length(Node& node, size_t index, std::string_view what);

/// The input that is added to scores of this shape. It may be shared by the batches and by the heads.
Tensor read_attention_bias(Node& node, size_t index, const Shape& scores);

/// `ops::rotate_pairs` by the angles in the tables' rows at `positions`, which broadcast to all but the last
/// axis of `x`.
Tensor rotate_at(const Tensor& x, const Tensor& positions, const Tensor& cosines, const Tensor& sines,
                 bool interleaved);

/// Each position must have a row in the table.
void check_positions(Node& node, const Tensor& positions, const Tensor& table);

// The operators that have files of their own.
Outputs import_group_query_attention(Node& node);
Tensor import_microsoft_rotary_embedding(Node& node);

}  // namespace kiln::onnx
