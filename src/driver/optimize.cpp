// The graph pipeline: every pass in its order, from the stages that a front end wrote to the groups that
// become kernels.
//
// The graph has no operator level. An operator is a function from tensors to stages, and passes match only
// what a stage reads and computes. So a layer norm that an exporter wrote as nine nodes is the same stages as
// one LayerNormalization, and a new operator gets folding, layout and fusion without a line in any pass.
//
// No pass moves a scale or a shift into float weights. There it could overflow, cancel, or make an exact
// quotient inexact, while in a product's epilogue it costs one multiplication for each output.

#include "driver/optimize.h"

#include "graph/attention/operands.h"
#include "graph/groups/chain_windows.h"
#include "graph/groups/fusion.h"
#include "graph/groups/share_storage.h"
#include "graph/groups/stack_products.h"
#include "graph/narrow_products/passes.h"
#include "graph/passes/fill_pixels.h"
#include "graph/passes/inline_scalars.h"
#include "graph/passes/passes.h"
#include "graph/verify.h"
#include "support/environment.h"
#include "support/error.h"

namespace kiln {

namespace {

bool has_mostly_narrow_weights(const Graph& graph) {
  int64_t narrow = 0;
  int64_t wide = 0;
  for (const auto& [buffer, data] : graph.constants) {
    if (data.dtype() != DType::Bool) (size_of(data.dtype()) < 4 ? narrow : wide) += data.size();
  }
  return narrow > wide;
}

/// How many channels `fill_pixels` rounds a pixel up to: 16 bytes of the type in which it is multiplied. An
/// image needs none added, since a texel has filler lanes already.
int64_t lanes_of_pixel(DType dtype, Precision precision, const TargetInfo& target) {
  if (target.has_images) return 1;
  return 16 / (precision != Precision::Fp32 && target.has_tensor_cores ? 2 : size_of(dtype));
}

}  // namespace

std::vector<Group> optimize(Graph& graph, const Target& target, Precision precision, Answers& answers) {
  const GraphSettings settings = target.graph_settings();
  const auto winograd_tile = [&](const Stage& stage, const std::vector<int64_t>& tiles) {
    return answers.choose("winograd", stage, stage.origins, tiles);
  };
  const auto panel_width = [&](const Stage& stage) {
    return answers.choose("panel", stage, stage.origins, target.panel_widths(stage));
  };
  const auto reduction_parts = [&](const Stage& stage) { return target.reduction_parts(stage); };

  std::optional<std::vector<Group>> groups;
  // The tests set this, so that a broken graph is blamed on the pass that broke it.
  const bool verifies = switch_variable("KILN_VERIFY_GRAPHS").value_or(false);
  const auto run = [&](std::string_view name, FunctionRef<void()> pass) {
    pass();
    if (!verifies) return;
    if (const auto fault = groups ? find_fault(*groups, graph) : find_fault(graph)) {
      fail<InternalError>("internal error: after {}, {}", name, *fault);
    }
  };

  // Winograd's filters are several times as large, which whoever quantised a model would not want.
  const bool must_stay_small = has_mostly_narrow_weights(graph);

  run("the front end", [] {});
  run("settle_extents", [&] { settle_extents(graph); });
  run("inline_views_into_maps", [&] { inline_views_into_maps(graph); });
  run("compute_single_positions", [&] { compute_single_positions(graph); });
  run("scale_queries", [&] { scale_queries(graph); });
  run("inline_masks", [&] { inline_masks(graph); });
  run("keep_halves", [&] { keep_halves(graph, settings.keeps_halves); });
  if (settings.rounds_loosely) run("round_exactly", [&] { round_exactly(graph); });
  run("scale_by_reciprocals", [&] { scale_by_reciprocals(graph); });
  if (settings.has_channel_vectors) run("unflatten_axes", [&] { unflatten_axes(graph); });
  run("choose_layouts", [&] { choose_layouts(graph); });
  run("inline_views", [&] { inline_views(graph); });
  if (settings.has_channel_vectors) {
    run("put_channels_last", [&] { put_channels_last(graph); });
    run("work_by_channel", [&] { work_by_channel(graph); });
  }
  run("multiply_in_integers", [&] { multiply_in_integers(graph, settings.dots); });
  if (settings.rounds_in_blocks) run("multiply_in_blocks", [&] { multiply_in_blocks(graph, settings.dots); });
  run("pool_levels", [&] { pool_levels(graph); });
  run("inline_dequantizing", [&] { inline_dequantizing(graph); });
  run("quantize_before_joining", [&] { quantize_before_joining(graph); });
  run("tabulate_byte_functions", [&] { tabulate_byte_functions(graph); });
  run("inline_decoding", [&] { inline_decoding(graph); });
  if (target.info().is_gpu) {
    const auto lanes_for = [&](DType dtype) { return lanes_of_pixel(dtype, precision, target.info()); };
    run("fill_pixels", [&] { fill_pixels(graph, lanes_for); });
  }
  // Winograd's own products would lose too many digits in bfloat16, so only those that exist now may be
  // rounded. Matrix tiles for bfloat16 are faster than Winograd in float32, so with those the rounding goes
  // first, and leaves Winograd no float32 convolution to take.
  const BufferSet products = precision == Precision::Bf16 ? find_float_products(graph) : BufferSet();
  const auto round_factors = [&] { multiply_in_bfloat16(graph, products, settings.dots); };
  const bool outruns_winograd = has_tiles_of(DType::BF16, settings.dots);
  if (outruns_winograd) run("multiply_in_bfloat16", round_factors);
  run("skip_padding", [&] { skip_padding(graph); });
  if (!must_stay_small)
    run("apply_winograd", [&] { apply_winograd(graph, settings.winograd, winograd_tile); });
  if (!outruns_winograd) run("multiply_in_bfloat16", round_factors);
  run("pack_weights", [&] { pack_weights(graph, panel_width, settings.packs_inputs); });
  run("gather_from_panels", [&] { gather_from_panels(graph); });
  run("pack_codes", [&] { pack_codes(graph); });
  BufferSet split_products;
  run("split_reductions", [&] { split_products = split_reductions(graph, reduction_parts); });
  run("fold_constants", [&] { fold_constants(graph); });
  run("join_products", [&] { join_products(graph); });
  if (target.info().is_gpu) run("inline_scalars", [&] { inline_scalars(graph); });

  run("fuse", [&] { groups = fuse(graph.stages); });
  // Without shared storage, each part of a stacked result would need a copy.
  if (settings.shares_storage) run("stack_products", [&] { stack_products(*groups, graph); });
  if (settings.merging.chains_windows) {
    run("chain_windows", [&] { chain_windows(*groups, graph, settings.merging.cached_bytes); });
  }
  run("merge_groups", [&] { merge_groups(*groups, graph, settings.merging); });
  // This follows fusion, because it narrows the tensors that pass between kernels.
  if (precision == Precision::Mixed || precision == Precision::Fp16) {
    run("narrow_precision", [&] { narrow_precision(*groups, graph, settings.half, split_products); });
  }
  if (settings.shares_storage) run("share_storage", [&] { share_storage(*groups, graph); });
  return *std::move(groups);
}

}  // namespace kiln
