#pragma once

#include "compute/stage.h"
#include "kiln/compile.h"

namespace kiln::adreno {

/// How a tensor lies in an image. Its contiguous axis is cut into chunks of four, the last with filler lanes;
/// the chunks stand at `position` among the other axes. For [N, H, W, C] that is NHWC4c or NCHW4c.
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

/// The last that is not of extent 1.
size_t channel_axis(const Buffer& buffer);

/// What lies in an image.
enum class ImageUse : uint8_t {
  Weights,
  /// An activation of which neighbouring threads read neighbouring channels.
  ByChannel,
  /// One of which they read neighbouring pixels.
  ByPixel,
};

/// Of the layouts that fit the target, one in which a wave reads neighbouring texels. An activation takes one
/// whose rows and columns are its own, so that the sampler supplies its borders, and otherwise the squarest
/// wins.
std::optional<ImageLayout> choose_image_layout(const Buffer& buffer, ImageUse use, const TargetInfo& target);

/// Whether a scheduled function writes each texel of a buffer once and whole, in a launch that does not read
/// it.
bool writes_whole_texels(const Function& function, const Buffer& output);

/// The function with a parameter, or a temporary between its launches, in an image. If it writes that, it
/// writes zeros to the filler lanes.
Function with_image(const Function& function, const Buffer& parameter, const ImageLayout& layout);

}  // namespace kiln::adreno
