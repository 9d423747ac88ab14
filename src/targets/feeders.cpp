#include "targets/feeders.h"

#include "compute/pattern.h"
#include "targets/tiles.h"

namespace kiln {
namespace {

/// For each axis of the stage, the axis of the root by which all of its consumers index it, if they agree.
std::vector<std::optional<size_t>> axes_followed(const Stage& stage,
                                                 const std::vector<const Feeder*>& consumers) {
  std::vector<std::set<std::optional<size_t>>> seen(stage.axes.size());
  for (const Feeder* consumer : consumers) {
    for (const Expr& load : consumer->stage.loads()) {
      if (!contains(stage.outputs, load->buffer())) continue;
      for (size_t i = 0; i < seen.size(); ++i) {
        const size_t axis = index_of(vars_of(consumer->stage.axes), load->operands[i]);
        seen[i].insert(axis < consumer->follows.size() ? consumer->follows[axis] : std::nullopt);
      }
    }
  }
  return map(seen, [](const auto& axes) { return axes.size() == 1 ? *axes.begin() : std::nullopt; });
}

}  // namespace

std::vector<Feeder> find_feeders(const Schedule& s, BlockRef root, FunctionRef<bool(const Feeder&)> joins) {
  std::vector<Feeder> feeders = {{root, stage_of(s, root).value()}};
  for (size_t i = 0; i < feeders[0].stage.axes.size(); ++i) feeders[0].follows.emplace_back(i);
  const std::vector<BlockRef> blocks = s.get_blocks();
  for (size_t i = blocks.size(); i-- > 0;) {
    const auto stage = stage_of(s, blocks[i]);
    if (!stage || !is_untouched(s, blocks[i]) || contains(s.get_output_blocks(), blocks[i])) continue;
    const auto consumers = map(s.get_consumers(blocks[i]), [&](BlockRef consumer) -> const Feeder* {
      const auto found = std::ranges::find(feeders, consumer, &Feeder::block);
      return found == feeders.end() ? nullptr : &*found;
    });
    if (consumers.empty() || contains(consumers, nullptr)) continue;
    const Feeder feeder{blocks[i], *stage, axes_followed(*stage, consumers)};
    if (joins(feeder)) feeders.push_back(feeder);
  }
  return feeders;
}

std::vector<Feeder> find_feeders(const Schedule& s, BlockRef root) {
  return find_feeders(s, root, [](const Feeder&) { return true; });
}

std::optional<Feeder> largest_reduction(const std::vector<Feeder>& feeders) {
  const auto reductions = filter(feeders, [](const Feeder& feeder) { return !feeder.stage.is_map(); });
  if (reductions.empty()) return std::nullopt;
  return std::ranges::max(reductions, {}, [](const Feeder& feeder) { return work_of(feeder.stage); });
}

bool is_contiguous_along(const Stage& stage, const Axis& axis) {
  return std::ranges::any_of(stage.loads(),
                             [&](const Expr& load) { return stride_of(stage, load, axis.var) == 1; });
}

bool reduces_columns(const Stage& stage) {
  const auto axis = contiguous_axis(stage);
  return axis && is_contiguous_along(stage, stage.axes[*axis]) &&
         std::ranges::none_of(stage.reduce_axes(),
                              [&](const Axis& own) { return is_contiguous_along(stage, own); });
}

}  // namespace kiln
