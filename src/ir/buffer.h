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
enum class Buffering : uint8_t { Single, Double, Rolling };

struct TensorNode {
  /// The identity, which an edited copy keeps.
  int64_t id = 0;
  std::string name;
  DType dtype = DType::F32;
  Shape shape;
  Scope scope = Scope::Global;
  Buffering buffering = Buffering::Single;
  std::vector<StrideAlignment> alignments;
  /// Set only in tensor expressions, where it leads from a result back to the inputs.
  std::shared_ptr<const Stage> definition;
};

inline constexpr int kTexelLanes = 4;
inline bool is_texture(const Buffer& buffer) { return buffer->scope >= Scope::TextureActivation; }

/// Identities rise in order of creation, so they also give an order that no address affects.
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

std::optional<std::vector<int64_t>> static_shape(const Shape& shape);
Shape to_shape(const std::vector<int64_t>& extents);

/// Whether each index lies within its extent.
Expr is_in_bounds(const Buffer& buffer, const Indices& indices);

/// The row-major position of `indices`, and back.
Expr linearize(const Indices& indices, const Shape& shape);
Indices delinearize(const Expr& position, const Shape& shape);

struct BufferHash {
  size_t operator()(const Buffer& buffer) const { return static_cast<size_t>(buffer->id); }
};

/// For look-up only: its order is not reproducible.
template <typename Value>
using BufferMap = std::unordered_map<Buffer, Value, BufferHash>;
using BufferSet = std::unordered_set<Buffer, BufferHash>;

}  // namespace kiln
