#include "arith/simplify.h"
#include "onnx/data_checks.h"
#include "onnx/operators.h"
#include "ops/images/region.h"
#include "ops/images/sample.h"
#include "ops/views/view.h"

namespace kiln::onnx {
namespace {

Tensor import_grid_sample(Node& node) {
  using enum ops::Interpolation;
  using enum ops::Border;
  const auto interpolation = node.choice<ops::Interpolation>(
      "mode",
      {{"linear", Linear}, {"bilinear", Linear}, {"nearest", Nearest}, {"cubic", Cubic}, {"bicubic", Cubic}});
  const auto border =
      node.choice<ops::Border>("padding_mode", {{"zeros", Zeros}, {"border", Edge}, {"reflection", Reflect}});
  return ops::grid_sample(node.input(0), node.input(1), {interpolation, border, node.flag("align_corners")});
}

Tensor import_affine_grid(Node& node) {
  return ops::affine_grid(node.input(0), node.extents(1), node.flag("align_corners"));
}

void check_batch_indices(Node& node, const Tensor& images) {
  check_range(node, images, 0, simplify(node.input(0).shape()[0] - 1), "the batch index");
}

Tensor import_roi_align(Node& node) {
  const ops::RegionOptions region = {{node.integer("output_height", 1), node.integer("output_width", 1)},
                                     node.real("spatial_scale", 1)};
  const bool half_pixel =
      node.opset() >= 16 && node.choice<bool>("coordinate_transformation_mode",
                                              {{"half_pixel", true}, {"output_half_pixel", false}});
  const bool takes_max = node.choice<bool>("mode", {{"avg", false}, {"max", true}});
  Tensor result = ops::roi_align(node.input(0), node.input(1), node.input(2), region,
                                 {node.integer("sampling_ratio", 0), half_pixel, takes_max});
  check_batch_indices(node, node.input(2));
  return result;
}

Tensor import_max_roi_pool(Node& node) {
  const auto bins = node.required<Ints>("pooled_shape");
  if (bins.size() != 2) fail("pooled_shape must have 2 entries, but has {}", bins.size());
  Tensor result =
      ops::max_roi_pool(node.input(0), node.input(1), {{bins[0], bins[1]}, node.real("spatial_scale", 1)});
  check_batch_indices(node, ops::row_of(node.input(1), 1, 0));
  return result;
}

}  // namespace

OperatorTable sampling_operators() {
  return {
      {"AffineGrid", import_affine_grid},
      {"GridSample", import_grid_sample},
      {"MaxRoiPool", import_max_roi_pool},
      {"RoiAlign", import_roi_align},
  };
}

}  // namespace kiln::onnx
