// Three shapes are worth one kernel, although what passes between their parts may be needed elsewhere too:
//
//   scores = q k;   weights = softmax(scores);   weights v       attention, whose weights may be an output
//   y = x w;        activation(y)                                with y kept for a later layer
//   h = a + b;      norm(h)                                      with h kept for the next residual

#include "graph/groups/merge_groups.h"

#include <algorithm>

#include "arith/typical.h"
#include "compute/attention.h"
#include "compute/pattern.h"
#include "support/containers.h"
#include "support/limits.h"

namespace kiln {
namespace {

bool is_all_maps(const Group& group) { return std::ranges::all_of(group.stages, &Stage::is_map); }

/// Whether it has reductions, and no anchor: a softmax or a norm.
bool works_by_rows(const Group& group) {
  return std::ranges::any_of(group.stages, &Stage::is_reduction) &&
         std::ranges::none_of(group.stages, is_anchor);
}

/// Two layers with a norm between them have attention's shape, if their weights are inputs. But they have no
/// heads, are deeper or wider than a head, and take no maximum as a softmax does.
bool is_between_layers(const Attention& attention, const std::vector<Stage>& stages) {
  const auto& [scores, weights, mix, last] = attention;
  const auto takes_maximum = [](const Stage& stage) {
    return stage.is_reduction() && stage.reduction().reducer->simple_op() == Op::Max;
  };
  return std::ranges::none_of(scores.batch, is_real) && std::ranges::none_of(stages, takes_maximum) &&
         std::max(typical_count(scores.steps()), typical_count(mix.columns())) > kWidestHead;
}

class Merger {
 public:
  Merger(std::vector<Group>& groups, const Graph& graph, const MergeLimits& limits)
      : graph_(graph), limits_(limits) {
    for (Group& group : groups) nodes_.push_back(enter(std::move(group)));
  }

  std::vector<Group> run() && {
    // Attention gains most, and its rule needs the three parts side by side.
    merge_everywhere([&](size_t first) { return try_attention(first); });
    if (limits_.follows_results) merge_everywhere([&](size_t first) { return try_follower(first); });
    return map(nodes_, &Node::group);
  }

 private:
  struct Node {
    Group group;
    std::vector<Buffer> inputs;
  };

  Node enter(Group group) {
    std::vector<Buffer> inputs = group.inputs();
    for (const Buffer& input : inputs) ++reader_counts_[input];
    return {std::move(group), std::move(inputs)};
  }

  /// A merge may bring a group that has not been looked at to the same position.
  void merge_everywhere(FunctionRef<bool(size_t)> try_merging) {
    for (size_t position = 0; position < nodes_.size();) {
      if (!try_merging(position)) ++position;
    }
  }

  /// The last result of a group, which is what its readers follow.
  const Buffer& result_of(size_t position) const { return nodes_[position].group.results.back(); }

  /// Whether a second kernel would have to fetch it from memory again.
  bool outgrows_cache(const Buffer& tensor) const { return ample(bytes_of(tensor)) > limits_.cached_bytes; }

  std::vector<size_t> readers_of(size_t position) const {
    const Buffer& result = result_of(position);
    const size_t count = reader_counts_.contains(result) ? reader_counts_.at(result) : 0;
    std::vector<size_t> readers;
    for (size_t later = position + 1; readers.size() < count; ++later) {
      if (contains(nodes_.at(later).inputs, result)) readers.push_back(later);
    }
    return readers;
  }

  /// Its anchor, if that is its only reduction.
  const Stage* only_anchor(size_t position) const {
    const std::vector<Stage>& stages = nodes_[position].group.stages;
    if (std::ranges::count_if(stages, &Stage::is_reduction) != 1) return nullptr;
    const Stage& reduction = *std::ranges::find_if(stages, &Stage::is_reduction);
    return is_anchor(reduction) && !reduction.output()->is_fallback ? &reduction : nullptr;
  }

  /// Whether its anchor reads no constant. Weights are better swept a panel at a time than in strips of rows,
  /// so a product with weights is never taken for attention.
  bool multiplies_activations(size_t position) const {
    const Stage* anchor = only_anchor(position);
    const auto is_constant = [&](const Buffer& input) { return graph_.constants.contains(input); };
    return anchor != nullptr && std::ranges::none_of(anchor->inputs(), is_constant);
  }

  bool try_attention(size_t first) {
    if (!multiplies_activations(first)) return false;
    for (const size_t middle : readers_of(first)) {
      if (!works_by_rows(nodes_[middle].group)) continue;
      for (const size_t last : readers_of(middle)) {
        if (!multiplies_activations(last)) continue;
        const std::vector<Stage> stages = stages_of({first, middle, last});
        const auto found = match_attention({std::ranges::find_if(stages, is_anchor), stages.end()});
        if (found && !is_between_layers(*found, stages) && try_merging({first, middle, last})) return true;
      }
    }
    return false;
  }

  bool try_follower(size_t first) {
    const Group& producer = nodes_[first].group;
    const Buffer& result = result_of(first);
    if (!outgrows_cache(result)) return false;
    const bool has_tiles = only_anchor(first) != nullptr;
    const bool is_elementwise = is_all_maps(producer) && !match_concatenation(producer.stages.back());
    const auto is_in_place = [&](const Stage& stage) { return reads_in_place(stage, result); };

    for (const size_t reader : readers_of(first)) {
      const Group& follower = nodes_[reader].group;
      const bool is_short = producer.stages.size() + follower.stages.size() <= kMostStagesInGroup;
      if (!is_short || !equal(result_of(reader).shape(), result.shape())) continue;
      // A plain copy needs no kernel at all, once storage is shared.
      const bool is_epilogue = has_tiles && is_all_maps(follower) &&
                               !std::ranges::all_of(follower.stages, is_view) &&
                               std::ranges::all_of(follower.stages, is_in_place);
      const bool is_norm = is_elementwise && works_by_rows(follower);
      if ((is_epilogue || is_norm) && try_merging({first, reader})) return true;
    }
    return false;
  }

  std::vector<Stage> stages_of(const std::vector<size_t>& members) const {
    std::vector<Stage> stages;
    for (const size_t member : members) append(stages, nodes_[member].group.stages);
    return stages;
  }

  /// The groups between the members that must wait for one of them. Nothing, if a member must in turn wait
  /// for one of those, or may need a dimension that one sets.
  std::optional<std::vector<size_t>> find_dependents(const std::vector<size_t>& members) const {
    std::vector<Buffer> from_members;
    std::vector<Buffer> from_dependents;
    std::vector<size_t> dependents;
    for (size_t position = members.front(); position <= members.back(); ++position) {
      const auto& [group, inputs] = nodes_[position];
      if (contains(members, position)) {
        if (overlaps(inputs, from_dependents)) return std::nullopt;
        append(from_members, group.results);
      } else if (overlaps(inputs, from_members) || overlaps(inputs, from_dependents)) {
        if (group.is_host()) return std::nullopt;
        append(from_dependents, group.results);
        dependents.push_back(position);
      }
    }
    return dependents;
  }

  /// `members` are rising positions.
  bool try_merging(const std::vector<size_t>& members) {
    size_t operands = 0;
    for (const size_t member : members) {
      operands += nodes_[member].inputs.size() + nodes_[member].group.results.size();
    }
    const auto dependents = operands <= limits::kKernelOperands ? find_dependents(members) : std::nullopt;
    if (!dependents) return false;

    Group merged{stages_of(members)};
    for (const size_t member : members) {
      for (const Buffer& input : nodes_[member].inputs) --reader_counts_.at(input);
    }
    for (const size_t member : members) {
      const auto is_needed = [&](const Buffer& result) {
        return member == members.back() || reader_counts_[result] > 0 || graph_.is_read_outside(result);
      };
      append(merged.results, filter(nodes_[member].group.results, is_needed));
    }

    // The others come first, then the merged group, and then those that wait for it.
    std::vector<Node> reordered;
    for (size_t position = members.front(); position < members.back(); ++position) {
      if (!contains(members, position) && !contains(*dependents, position)) {
        reordered.push_back(std::move(nodes_[position]));
      }
    }
    reordered.push_back(enter(std::move(merged)));
    for (const size_t position : *dependents) reordered.push_back(std::move(nodes_[position]));

    const auto start = nodes_.begin() + static_cast<ptrdiff_t>(members.front());
    const auto end = nodes_.begin() + static_cast<ptrdiff_t>(members.back()) + 1;
    nodes_.erase(std::ranges::move(reordered, start).out, end);
    return true;
  }

  const Graph& graph_;
  const MergeLimits& limits_;
  std::vector<Node> nodes_;
  /// How many groups read each tensor.
  BufferMap<size_t> reader_counts_;
};

}  // namespace

void merge_groups(std::vector<Group>& groups, const Graph& graph, const MergeLimits& limits) {
  groups = Merger(groups, graph, limits).run();
}

}  // namespace kiln
