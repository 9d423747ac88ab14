// A texture becomes [height, width, 4].

#include "arith/simplify.h"
#include "ir/traverse.h"
#include "lower/gpu/passes.h"
#include "support/containers.h"
#include "support/error.h"

namespace kiln {
namespace {

/// The items that go to the height, and to the width.
std::pair<Indices, Indices> cut(const Buffer& texture, const Indices& items) {
  const auto middle = items.begin() + static_cast<ptrdiff_t>(height_rank(texture->scope, texture.rank()));
  return {{items.begin(), middle}, {middle, items.end() - 1}};
}

Buffer flat(const Buffer& buffer) {
  if (!is_texture(buffer)) return buffer;
  const bool is_float = buffer.dtype() == DType::F32 || buffer.dtype() == DType::F16;
  if (!is_float || buffer.rank() == 0 || !is_int(buffer.shape().back(), kTexelLanes)) {
    fail("'{}' is a texture, so it must be float32 or float16, and its last extent 4\n  hint: call transform_layout",
         buffer.name());
  }
  const std::pair<Shape, Shape> sides = cut(buffer, buffer.shape());
  return edited(buffer, [&](TensorNode& node) {
    node.shape = {simplify(element_count(sides.first)), simplify(element_count(sides.second)), kTexelLanes};
    node.scope = Scope::TextureActivation;
    node.alignments.clear();
  });
}

}  // namespace

size_t height_rank(Scope scope, size_t rank) {
  if (scope == Scope::TextureWeight) return std::min<size_t>(rank - 1, 1);
  const size_t others = scope == Scope::TextureNhwc ? 3 : 2;
  return std::max(rank, others) - others;
}

Function flatten_textures(const Function& function, const GpuLimits&) {
  const Stmt body = map_elements(function.body, [](const Element& element) {
    if (!is_texture(element.buffer)) return element;
    const Buffer image = flat(element.buffer);
    const auto [rows, columns] = cut(element.buffer, element.buffer.shape());
    const auto [y, x] = cut(element.buffer, element.indices);
    return Element{image, {linearize(y, rows), linearize(x, columns), element.indices.back()}};
  });
  return {function.name, map(function.inputs, flat), map(function.outputs, flat), map_allocations(body, flat)};
}

}  // namespace kiln
