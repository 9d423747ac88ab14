// flatten-textures gives each texture the shape [height, width, 4] of an image. In a
// `float32[1, 7, 7, 8, 4] texture_nhwc`, `x[0, h, w, c, l]` becomes `x[h, w * 8 + c, l]`.
#include "arith/simplify.h"
#include "ir/traverse.h"
#include "lower/gpu/passes.h"
#include "support/containers.h"
#include "support/error.h"

namespace kiln {
namespace {

/// How many of a texture's dimensions make its height. The others, less the last, make its width.
size_t height_rank(Scope scope, size_t rank) {
  if (scope == Scope::TextureWeight) return std::min<size_t>(rank - 1, 1);
  const size_t others = scope == Scope::TextureNhwc ? 3 : 2;
  return std::max(rank, others) - others;
}

/// The items that go to the height, and to the width.
std::pair<Indices, Indices> cut(const Buffer& texture, const Indices& items) {
  const auto middle = items.begin() + static_cast<ptrdiff_t>(height_rank(texture->scope, texture.rank()));
  return {{items.begin(), middle}, {middle, items.end() - 1}};
}

Buffer flat(const Buffer& buffer) {
  if (!is_texture(buffer)) return buffer;
  const bool is_float = buffer.dtype() == DType::F32 || buffer.dtype() == DType::F16;
  if (!is_float || buffer.rank() == 0 || !is_int(buffer.shape().back(), kTexelLanes)) {
    fail(
        "'{}' is a texture, so it must be float32 or float16, and its last extent 4\n  hint: call "
        "transform_layout",
        buffer.name());
  }
  const std::pair<Expr, Expr> size = image_size(buffer);
  return edited(buffer, [&](TensorNode& node) {
    node.shape = {size.first, size.second, kTexelLanes};
    node.scope = Scope::TextureActivation;
    node.alignments.clear();
  });
}

}  // namespace

std::pair<Expr, Expr> image_size(const Buffer& texture) {
  const auto [rows, columns] = cut(texture, texture.shape());
  return {simplify(element_count(rows)), simplify(element_count(columns))};
}

Function flatten_textures(const Function& function, const GpuLimits&) {
  const Stmt body = map_elements(function.body, [](const Element& element) {
    if (!is_texture(element.buffer)) return element;
    const Buffer image = flat(element.buffer);
    const auto [rows, columns] = cut(element.buffer, element.buffer.shape());
    const auto [y, x] = cut(element.buffer, element.indices);
    return Element{image, {linearize(y, rows), linearize(x, columns), element.indices.back()}};
  });
  return {function.name, map(function.inputs, flat), map(function.outputs, flat),
          map_allocations(body, flat)};
}

}  // namespace kiln
