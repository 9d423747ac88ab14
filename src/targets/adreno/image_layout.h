#pragma once

#include "compute/stage.h"
#include "kiln/compile.h"

namespace kiln::adreno {

/// How a tensor lies in an image. A texel holds four elements, so the contiguous `axis` is cut into chunks of
/// four. The last chunk is filled with zeros, so any number of channels works. The chunks stand at `position`
/// among the other axes, and `scope` says where those are cut into a height and a width. For [N, H, W, C]:
///
///     NHWC4c   [N, H, W, C/4, 4]   TextureNhwc         height N * H         width W * C/4
///     NCHW4c   [N, C/4, H, W, 4]   TextureActivation   height N * C/4 * H   width W
struct ImageLayout {
  size_t axis = 0;
  size_t position = 0;
  Scope scope = Scope::TextureNhwc;

  auto operator<=>(const ImageLayout&) const = default;

  /// The buffer keeps its identity.
  Buffer apply(const Buffer& buffer) const;
  Indices apply(const Indices& element) const;
  /// A map that fills the image from the plain tensor.
  Stage packing(const Buffer& buffer) const;
};

/// The last axis whose extent is not 1.
size_t channel_axis(const Buffer& buffer);

/// What lies in an image.
enum class ImageUse : uint8_t {
  Weights,
  /// An activation of which neighbouring threads read neighbouring channels.
  ByChannel,
  /// One of which they read neighbouring pixels.
  ByPixel,
};

/// Of the layouts that fit the target at every size of the dimensions, one in which a wave reads neighbouring
/// texels. An activation prefers one in which the image's rows and columns are its own, since the sampler
/// then supplies the zeros above it and to its left. Otherwise the squarest image wins.
std::optional<ImageLayout> choose_image_layout(const Buffer& buffer, ImageUse use, const TargetInfo& target);

/// Whether a scheduled function writes each texel of a buffer once and whole, in a launch that does not read
/// it.
bool writes_whole_texels(const Function& function, const Buffer& output);

/// The function with a parameter, or a temporary between its launches, in an image. If it writes that, it
/// writes zeros to the filler lanes.
Function with_image(const Function& function, const Buffer& parameter, const ImageLayout& layout);

}  // namespace kiln::adreno
