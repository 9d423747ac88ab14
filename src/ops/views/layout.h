#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "kiln/ops.h"

namespace kiln::ops {

/// The index map that a name such as "NHWC4c" spells: an order of the axes, some of them cut into blocks.
/// The plain order is N, C, D, H, W for an image and O, I, D, H, W for a weight.
class Layout {
 public:
  explicit Layout(std::string_view name);

  const std::string& name() const { return name_; }

  /// The letters of the spatial axes: "HW".
  std::string spatial_letters() const { return letters_.substr(2); }

  bool is_weight() const { return letters_.front() == 'O'; }

  /// Whether it leaves every element where it is. Such a layout serves tensors of any rank.
  bool is_plain() const { return name_ == letters_; }

  /// Where the axis with this letter, or its chunks, stand in a packed tensor.
  size_t position(char letter) const;

  /// 1 for an axis that is not cut.
  int64_t block(char letter) const;

  Tensor pack(const Tensor& x) const;

  /// A view. `extents` has the true extent of each axis that is cut, or is empty to keep the filler.
  Tensor unpack(const Tensor& x, const Shape& extents = {}) const;

  /// The same, given the extent of one axis, which need not be cut.
  Tensor unpack(const Tensor& x, char letter, const Expr& extent) const;

  /// The shape of `x` once it is unpacked with its filler.
  Shape padded_shape(const Tensor& x) const;

 private:
  /// An axis of the packed tensor: a plain axis's chunks, or the lanes of one chunk.
  struct Part {
    size_t axis = 0;
    bool is_lanes = false;
  };

  Tensor view(const Tensor& x, const Shape& shape) const;

  std::string name_;
  std::string letters_;
  std::vector<int64_t> blocks_;
  std::vector<Part> parts_;
};

/// Each of these fails if the name is of the other kind.
Layout image_layout(std::string_view name);
Layout weight_layout(std::string_view name);

}  // namespace kiln::ops
