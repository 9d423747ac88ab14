#include "targets/adreno/image_layout.h"

#include "arith/access.h"
#include "arith/simplify.h"
#include "arith/typical.h"
#include "graph/stage_tools.h"
#include "lower/gpu/passes.h"
#include "schedule/edit.h"
#include "schedule/state.h"
#include "support/containers.h"

namespace kiln::adreno {
namespace {

/// Turns a tensor's indices or extents into its image's: `chunk` and `lane` take the place of the channel.
Indices arranged(const ImageLayout& layout, Indices items, const Expr& chunk, const Expr& lane) {
  items.erase(items.begin() + static_cast<ptrdiff_t>(layout.axis));
  items.insert(items.begin() + static_cast<ptrdiff_t>(layout.position), chunk);
  items.push_back(lane);
  return items;
}

/// The block that writes an output, if it is one store and its innermost loop is the four lanes of a texel.
struct TexelWriter {
  Site site;
  /// The channel that it writes, in terms of its loops.
  Expr channel;
  /// The parts of its predicate that are the same for all four lanes.
  std::vector<Expr> guards;
};

std::optional<TexelWriter> match_writer(const Function& function, const Buffer& output) {
  const auto writers = filter(blocks_in(function.body),
                              [&](const Site& site) { return contains(writes_of(site.block()), output); });
  if (writers.size() != 1 || writers[0].loops().empty() ||
      accesses_of(writers[0].root(), output).size() != 1) {
    return std::nullopt;
  }
  const Block& block = writers[0].block();
  const For& lanes = *writers[0].loops().back();
  if (block.body.as<Store>() == nullptr || lanes.kind != LoopKind::Vector ||
      !is_int(lanes.count, kTexelLanes)) {
    return std::nullopt;
  }
  Analyzer analyzer = writers[0].context();
  Indices at = analyzer.simplify(substitute(block.body.as<Store>()->indices, bindings_of(block)));
  const size_t axis = channel_axis(output);
  const Expr channel = std::exchange(at[axis], analyzer.simplify(at[axis] / kTexelLanes));
  if (uses(at, lanes.var) || !equal(analyzer.simplify(channel % kTexelLanes), lanes.var)) return std::nullopt;

  TexelWriter writer{writers[0], channel};
  const Expr is_real = channel < output.shape()[axis];
  for (const Expr& guard : conjuncts(analyzer.simplify(block.predicate))) {
    if (!uses(guard, lanes.var)) {
      // The guards after it were simplified in the knowledge that it holds.
      analyzer.assume(writer.guards.emplace_back(guard));
      continue;
    }
    const Analyzer::Scope scope(analyzer);
    analyzer.assume(is_real);
    if (!analyzer.can_prove(guard)) return std::nullopt;
  }
  writer.guards.push_back(at[axis] < ceil_div(output.shape()[axis], kTexelLanes));
  return writer;
}

/// Makes the writer run for the filler lanes too, and store zeros there.
Stmt with_filler(const Stmt& body, const TexelWriter& writer, const Expr& channels) {
  const Block& old = writer.site.block();
  Store store = *substitute(old.body, bindings_of(old)).as<Store>();
  store.value = if_then_else(writer.channel < channels, store.value, int_constant(store.value.dtype(), 0));
  return replace(body, writer.site.stmt,
                 Block{.id = old.id, .name = old.name, .predicate = all_of(writer.guards), .body = store});
}

}  // namespace

size_t channel_axis(const Buffer& buffer) {
  size_t axis = buffer.rank() - 1;
  while (axis > 0 && is_int(buffer.shape()[axis], 1)) --axis;
  return axis;
}

Buffer ImageLayout::apply(const Buffer& buffer) const {
  return edited(buffer, [&](TensorNode& node) {
    node.shape = arranged(*this, node.shape, simplify(ceil_div(node.shape[axis], kTexelLanes)),
                          int_constant(DType::I64, kTexelLanes));
    node.scope = scope;
  });
}

Indices ImageLayout::apply(const Indices& element) const {
  return arranged(*this, element, element[axis] / kTexelLanes, element[axis] % kTexelLanes);
}

Stage ImageLayout::packing(const Buffer& buffer) const {
  Stage stage{.outputs = {clone(apply(buffer), buffer.name())}};
  stage.axes = axes_over(stage.output());
  Indices at = vars_of(stage.axes);
  const Expr channel = at[position] * kTexelLanes + at.back();
  at.pop_back();
  at.erase(at.begin() + static_cast<ptrdiff_t>(position));
  at.insert(at.begin() + static_cast<ptrdiff_t>(axis), channel);
  stage.value() = if_then_else(channel < buffer.shape()[axis], buffer(at), int_constant(buffer.dtype(), 0));
  return stage;
}

std::optional<ImageLayout> choose_image_layout(const Buffer& buffer, ImageUse use, const TargetInfo& target) {
  if (buffer.rank() == 0 || (buffer.dtype() != DType::F32 && buffer.dtype() != DType::F16)) {
    return std::nullopt;
  }
  const size_t axis = channel_axis(buffer);
  const size_t innermost = buffer.rank() - 1;
  // The chunks of a matrix stand before its rows, and otherwise after the batch.
  const size_t outermost = use != ImageUse::Weights && axis > 1 ? 1 : 0;
  auto candidates = std::to_array<ImageLayout>({
      {axis, innermost, Scope::TextureNhwc},
      {axis, outermost, Scope::TextureActivation},
      {axis, innermost, Scope::TextureActivation},
      {axis, outermost, Scope::TextureWeight},
      {axis, outermost, Scope::TextureNhwc},
      {axis, innermost, Scope::TextureWeight},
  });
  if (use == ImageUse::ByPixel) std::swap(candidates[0], candidates[1]);
  // The first two candidates keep the rows and the columns of an activation.
  constexpr size_t kWithOwnBorders = 2;

  std::optional<ImageLayout> best;
  double least_skew = 0;
  for (size_t i = 0; i < candidates.size(); ++i) {
    const auto [height, width] = image_size(candidates[i].apply(buffer));
    if (Analyzer().range(height).max > target.max_image_height ||
        Analyzer().range(width).max > target.max_image_width || typical(height * width) == 0) {
      continue;
    }
    if (use != ImageUse::Weights && i < kWithOwnBorders) return candidates[i];
    // Neighbouring threads read neighbouring columns of weights.
    constexpr double kScatteringPenalty = 100;
    const double skew =
        std::abs(std::log(static_cast<double>(typical(height)) / static_cast<double>(typical(width)))) +
        (use == ImageUse::Weights && candidates[i].position != innermost ? kScatteringPenalty : 0);
    if (best && skew > least_skew - 1e-9) continue;
    best = candidates[i];
    least_skew = skew;
  }
  return best;
}

bool writes_whole_texels(const Function& function, const Buffer& output) {
  return output.rank() > 0 && match_writer(function, output).has_value();
}

Function with_image(const Function& function, const Buffer& parameter, const ImageLayout& layout) {
  Stmt body = function.body;
  if (!contains(function.inputs, parameter)) {
    body = with_filler(body, match_writer(function, parameter).value(), parameter.shape()[layout.axis]);
  }
  const Buffer image = layout.apply(parameter);
  const auto swapped = [&](const Buffer& buffer) { return buffer == parameter ? image : buffer; };
  return {function.name, map(function.inputs, swapped), map(function.outputs, swapped),
          replace_buffer(body, parameter, image, [&](const Indices& at) { return layout.apply(at); })};
}

}  // namespace kiln::adreno
