// Fusion takes two sweeps. Going forwards, each anchor (a contraction or a window) claims its epilogue. Going
// backwards, every other stage joins the group that reads it, if there is only one:
//
//   pad -> conv -> bias -> relu               one group, round its anchor
//   max -> subtract -> exp -> sum -> divide   one group, since only the last is read outside it
//
// A tensor that two groups read stays in memory, though `merge_groups` may still join its writer to one of
// them.

#include "graph/groups/fusion.h"

#include <map>
#include <set>

#include "arith/access.h"
#include "arith/inverse.h"
#include "compute/dot.h"
#include "compute/pattern.h"
#include "support/containers.h"
#include "support/limits.h"

namespace kiln {
namespace {

/// Follows an anchor's elements through the maps after it.
class Epilogue {
 public:
  explicit Epilogue(const Stage& anchor) : anchor_(anchor), analyzer_(anchor.axes) {
    for (const Buffer& output : anchor.outputs) elements_.emplace(output, vars_of(anchor.axes));
  }

  /// Takes a map if each of its points needs one element of the anchor, and vectors stay whole.
  bool take(const Stage& stage) {
    if (!stage.is_map()) return false;
    if (elements_.size() == 1 && falls_back_on(stage, anchor_.output())) is_fallback_ = true;
    if (is_fallback_) return take_in_place(stage);
    const auto is_ours = [&](const Access& access) { return elements_.contains(access.buffer); };
    const std::vector<Access> reads = filter(accesses_of(Evaluate{stage.value()}), is_ours);
    Analyzer over_stage(stage.axes);
    const Substitution point =
        solve(reads[0].indices, elements_.at(reads[0].buffer), vars_of(stage.axes), over_stage);
    if (point.size() < stage.axes.size()) return false;
    const auto address_in = [&](const Access& read) {
      return address_of(read.buffer, substitute(read.indices, point), analyzer_);
    };
    const auto offset_of = [&](const Access& read) {
      return address_in(read) - address_of(read.buffer, elements_.at(read.buffer), analyzer_);
    };
    // The first read decides the point. It may be a slice, but the others must then be in step with it.
    const auto is_in_step = [&](const Access& read) {
      return read.conditions.empty() && (reads.size() == 1 || offset_of(read).is_zero());
    };
    if (!std::ranges::all_of(reads, is_in_step)) return false;

    const Indices element = analyzer_.simplify(substitute(vars_of(stage.axes), point));
    if (const auto axis = contiguous_axis(anchor_)) {
      const auto stride =
          stride_along(address_of(stage.output(), element, analyzer_), anchor_.axes[*axis].var);
      if (!stride || !(*stride - 1).is_zero()) return false;
    }
    elements_.emplace(stage.output(), element);
    return true;
  }

 private:
  /// A fallback is computed in the tiles of the map that chooses it, so the maps after that must keep them.
  bool take_in_place(const Stage& stage) {
    const auto is_in_place = [&](const Buffer& input) {
      return !elements_.contains(input) || reads_in_place(stage, input);
    };
    if (!std::ranges::all_of(stage.inputs(), is_in_place)) return false;
    elements_.emplace(stage.output(), vars_of(anchor_.axes));
    return true;
  }

  const Stage& anchor_;
  bool is_fallback_ = false;
  Analyzer analyzer_;
  /// Where each tensor has the element that follows from the anchor's element at its axes.
  BufferMap<Indices> elements_;
};

class Fuser {
 public:
  explicit Fuser(const std::vector<Stage>& stages)
      : stages_(stages), readers_(find_readers(stages)), roots_(stages.size()) {}

  std::vector<Group> run() {
    std::set<size_t> sums_of_blocks;
    for (size_t i = 0; i < stages_.size(); ++i) {
      if (is_part_of_sum(i)) {
        sums_of_blocks.insert(*readers_of(i).begin());
      } else if (is_anchor(stages_[i]) || sums_of_blocks.contains(i)) {
        gather_epilogue(i);
      }
    }
    for (size_t i = stages_.size(); i-- > 0;) {
      if (!roots_[i]) join_reader(i);
    }
    std::map<size_t, Group> groups;
    for (size_t i = 0; i < stages_.size(); ++i) groups[*roots_[i]].stages.push_back(stages_[i]);
    for (auto& [root, group] : groups) group.results = stages_[root].outputs;
    return map(groups, [](const auto& entry) { return entry.second; });
  }

 private:
  std::set<size_t> readers_of(size_t stage) const {
    std::set<size_t> all;
    for (const Buffer& output : stages_[stage].outputs) {
      all.insert(readers_.at(output).begin(), readers_.at(output).end());
    }
    return all;
  }

  /// Whether it gives the integer sums of blocks, which exist only in the tiles of their reader.
  bool is_part_of_sum(size_t stage) const {
    const std::set<size_t> readers = readers_of(stage);
    return readers.size() == 1 && match_sum_of_blocks(stages_[stage], stages_[*readers.begin()]);
  }

  /// Counts a stage's operands towards those of the group that began with `founder`, unless that is too many.
  bool makes_room(size_t founder, size_t stage) {
    size_t& operands = operands_.try_emplace(founder, stages_[founder].inputs().size()).first->second;
    const size_t with_stage = operands + stages_[stage].inputs().size();
    if (with_stage > limits::kKernelOperands) return false;
    operands = with_stage;
    return true;
  }

  /// The longest run of maps after the anchor of which only the last is read from outside.
  void gather_epilogue(size_t anchor) {
    Epilogue epilogue(stages_[anchor]);
    std::vector<size_t> members = {anchor};
    size_t closed = 1;
    for (std::set<size_t> waiting = readers_of(anchor);
         !waiting.empty() && members.size() < kMostStagesInGroup;) {
      const size_t next = waiting.extract(waiting.begin()).value();
      if (roots_[next] || !makes_room(anchor, next) || !epilogue.take(stages_[next])) break;
      members.push_back(next);
      const auto is_read_inside = [&](size_t member) {
        return member == next || !readers_of(member).empty();
      };
      if (waiting.empty() && std::ranges::all_of(members, is_read_inside)) closed = members.size();
      waiting.merge(readers_of(next));
    }
    for (size_t i = 0; i < closed; ++i) roots_[members[i]] = members[closed - 1];
    anchors_.emplace(members[closed - 1], anchor);
  }

  bool may_join(size_t stage, size_t root) {
    if (is_part_of_sum(stage)) return true;
    if (has_many_open_parts(stages_[stage])) return false;
    if (const auto anchor = anchors_.find(root); anchor != anchors_.end()) {
      // A `panel_width` marks padding that has been laid out for its reader, as by `fill_pixels`, and so must
      // be stored.
      if (is_padding(stages_[stage])) {
        return !stages_[stage].output()->panel_width && readers_of(stage) == std::set{anchor->second};
      }
      // What a fallback stands in for is computed beside it.
      const Stage& reader = stages_[*readers_of(stage).begin()];
      return stages_[stage].is_map() && falls_back_on(reader, stages_[anchor->second].output());
    }
    // Padding is folded into a reader that takes each element several times, so what it pads must be stored.
    const auto pads = [&](size_t reader) { return is_padding(stages_[reader]) && reader != root; };
    if (std::ranges::any_of(readers_of(stage), pads)) return false;
    return stages_[stage].is_definition() && stages_[root].is_definition() && makes_room(root, stage) &&
           ++sizes_[root] < kMostStagesInGroup;
  }

  void join_reader(size_t stage) {
    const std::optional<size_t> root = only_reading_group(stage);
    roots_[stage] = root && may_join(stage, *root) ? *root : stage;
  }

  std::optional<size_t> only_reading_group(size_t stage) const {
    std::set<size_t> roots;
    for (const size_t reader : readers_of(stage)) roots.insert(*roots_[reader]);
    return roots.size() == 1 ? std::optional(*roots.begin()) : std::nullopt;
  }

  const std::vector<Stage>& stages_;

  BufferMap<std::vector<size_t>> readers_;
  /// For each stage, the last stage of its group. A group runs where that one stood, so no cycle can form.
  std::vector<std::optional<size_t>> roots_;
  /// By root: the anchor of the group, if it has one.
  std::map<size_t, size_t> anchors_;
  /// By root: how many stages have asked to join the group.
  std::map<size_t, size_t> sizes_;
  /// By the stage that began the group: a bound on its kernel's operands.
  std::map<size_t, size_t> operands_;
};

}  // namespace

bool has_many_open_parts(const Stage& stage) {
  constexpr int kFewParts = 4;
  const auto whole = stage.is_map() && stage.is_symbolic() ? match_concatenation(stage) : std::nullopt;
  const auto is_open = [](const Concatenation::Part& part) { return !is_const(part.start); };
  return whole && std::ranges::count_if(whole->parts, is_open) >= kFewParts;
}

std::vector<Group> fuse(const std::vector<Stage>& stages) { return Fuser(stages).run(); }

}  // namespace kiln
