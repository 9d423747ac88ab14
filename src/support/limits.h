#pragma once

#include <cstddef>
#include <cstdint>

/// How large a model may be. The limits bound what a hostile file can cost, and each is far above any real
/// model's needs.
namespace kiln::limits {

/// Of a model, with its subgraphs, and with a function's body counted for every call.
inline constexpr int64_t kNodes = 1'000'000;

/// A loop's body is imported again until its shapes settle, which multiplies with each level of nesting.
constexpr int64_t imported_nodes(int64_t nodes) { return 20'000 + 16 * nodes; }

inline constexpr int kSubgraphDepth = 24;
inline constexpr size_t kCallDepth = 64;

/// Passes recurse over expressions, so this bounds their use of the stack.
inline constexpr int kExpressionDepth = 2000;

inline constexpr size_t kRank = 64;

/// Of one tensor: a tebibyte of float32.
inline constexpr int64_t kElements = int64_t{1} << 38;

/// Of a tensor whose values decide shapes, such as the lengths of a Split.
inline constexpr int64_t kListLength = 1 << 16;

// What folding may hold at once, and the operations that it may take. Both grow with the weights, which may
// be widened from four bits and padded, or be the factors of a low-rank update.
constexpr int64_t folded_bytes(int64_t weight_bytes) { return (int64_t{2} << 30) + 32 * weight_bytes; }
constexpr int64_t folding_steps(int64_t weight_bytes) { return (int64_t{1} << 32) + 1024 * weight_bytes; }

/// The tensors that the stages of one kernel read. OpenCL promises room for 128 arguments, which must also
/// hold its results and dimensions. Wider work is split over several kernels.
inline constexpr size_t kKernelOperands = 100;
/// The same for one stage of an operator that takes any number of inputs.
inline constexpr size_t kStageOperands = 64;

}  // namespace kiln::limits
