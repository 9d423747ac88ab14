#pragma once

#include <memory>
#include <optional>
#include <string>
#include <unordered_map>
#include <unordered_set>

#include "kiln/scope.h"
#include "kiln/tensor.h"

namespace kiln {

struct Stage;

/// To the loop IR a tensor is storage.
using Buffer = Tensor;

/// Pads the stride of `axis` until it is `offset` modulo `factor`.
struct StrideAlignment {
  size_t axis;
  int64_t factor;
  int64_t offset;
};

/// How a buffer that is allocated in a loop carries storage from one iteration to the next.
enum class Buffering : uint8_t { Single, Pipelined, Rolling };
inline constexpr int64_t kMostStages = 8;

/// The layout of a parameter that lies within another tensor. Element [i, j] is
/// `offset + i * steps[0] + j * steps[1]` elements from the pointer that the kernel is given.
struct Strides {
  Expr offset;
  /// One for each dimension.
  std::vector<Expr> steps;
};

struct TensorNode {
  /// The identity, which an edited copy keeps.
  int64_t id = 0;
  std::string name;
  DType dtype = DType::F32;
  Shape shape;
  Scope scope = Scope::Global;
  Buffering buffering = Buffering::Single;
  /// Of a pipelined buffer: how many iterations' values it holds, from the one in use on.
  int stages = 2;
  std::vector<StrideAlignment> alignments;
  /// Without them, it is dense and row-major.
  std::optional<Strides> strides;

  // What graph passes tell the rules. None of it changes what a program means.
  /// Set for weights that have been laid out as panels of this many columns, which are the last dimension.
  std::optional<int64_t> panel_width;
  /// Its one reader takes an element only where the data rules out a faster way to the same result.
  bool is_fallback = false;
  /// Set for a product whose model allows each block of this many steps of a row to be rounded to int8.
  std::optional<int64_t> rounding_block;
  /// Set only in tensor expressions, where it leads from a result back to the inputs.
  std::shared_ptr<const Stage> definition;
};

inline constexpr int kTexelLanes = 4;
inline bool is_texture(const Buffer& buffer) {
  return buffer->scope == Scope::TextureActivation || buffer->scope == Scope::TextureNhwc ||
         buffer->scope == Scope::TextureWeight;
}

/// Identities rise in order of creation, so they also give an order. Nothing is ordered by address, and so
/// the same input compiles to the same bytes.
int64_t next_id();

Buffer make_buffer(std::string name, DType dtype, Shape shape, Scope scope = Scope::Global);

/// The same buffer, as far as identity goes, with its description changed by `edit`.
template <typename Edit>
Buffer edited(const Buffer& buffer, const Edit& edit) {
  auto node = std::make_shared<TensorNode>(*buffer.operator->());
  edit(*node);
  return Buffer(std::move(node));
}

/// Another buffer like this one.
Buffer clone(const Buffer& buffer, std::string name);

/// The product of the extents. Constant ones are checked for overflow.
Expr element_count(const Shape& shape);

/// The bytes that its elements take.
Expr bytes_of(const Buffer& buffer);
/// Whether it is known to have no elements.
bool is_empty(const Buffer& buffer);
std::optional<std::vector<int64_t>> static_shape(const Shape& shape);
Shape to_shape(const std::vector<int64_t>& extents);

/// Whether each index lies within its extent.
Expr is_in_bounds(const Buffer& buffer, const Indices& indices);

/// The row-major position of `indices`, and back.
Expr linearize(const Indices& indices, const Shape& shape);
Indices delinearize(const Expr& position, const Shape& shape);

/// The steps of a dense, row-major tensor.
std::vector<Expr> dense_steps(const Shape& shape);
/// The position of an element in memory, which is the row-major one unless the buffer has strides.
Expr position_of(const Buffer& buffer, const Indices& indices);
/// Its extents and its strides: all in it that may use a symbolic dimension.
std::vector<Expr> sizes_of(const Buffer& buffer);

struct BufferHash {
  size_t operator()(const Buffer& buffer) const { return static_cast<size_t>(buffer->id); }
};

/// For look-up only: its order is not reproducible.
template <typename Value>
using BufferMap = std::unordered_map<Buffer, Value, BufferHash>;
using BufferSet = std::unordered_set<Buffer, BufferHash>;

}  // namespace kiln
