// Two convolutions and their concatenation along the channels become the convolutions alone:
//
//   a[1, 5, 7, 16] = conv(...)                 a: strides(840, 168, 24, 1) offset(0)     in joined
//   b[1, 5, 7, 8] = conv(...)          ->      b: strides(840, 168, 24, 1) offset(16)    in joined
//   joined = c < 16 ? a[...] : b[...]
//
// Sources are placed from the last group back, so that a destination has its own place by then. Views are
// made afterwards, when no source will move again.

#include "graph/groups/share_storage.h"

#include <algorithm>

#include "arith/access.h"
#include "arith/inverse.h"
#include "arith/simplify.h"
#include "arith/typical.h"
#include "compute/pattern.h"
#include "graph/groups/fusion.h"
#include "graph/stage_tools.h"
#include "support/containers.h"
#include "support/limits.h"

namespace kiln {
namespace {

/// One more launch takes about as long as copying this much.
constexpr int64_t kBytesPerLaunch = 32 << 10;

/// The copy that a group consists of, if that is all it does.
const Stage* as_copy(const Group& group) {
  const bool copies = group.stages.size() == 1 && is_view(group.stages[0]) && !is_empty(group.results[0]);
  return copies ? group.stages.data() : nullptr;
}

/// The strides with which the element at `axes` lies at `address`, if there are any that keep rows
/// contiguous.
std::optional<Strides> strides_for(const Linear& address, const std::vector<Axis>& axes) {
  Strides strides{.steps = dense_steps(extents_of(axes))};
  Linear offset = address;
  Expr innermost = 1;
  // An empty tensor may have any strides, and an extent that is a formula need not look positive.
  Analyzer analyzer;
  for (const Axis& axis : axes) analyzer.assume(axis.extent >= 1);
  for (size_t i = 0; i < axes.size(); ++i) {
    if (!is_real(axes[i])) continue;
    const std::optional<Linear> step = stride_along(address, axes[i].var);
    if (!step || uses_any(step->expr(), vars_of(axes)) || !analyzer.can_prove_nonnegative(*step)) {
      return std::nullopt;
    }
    innermost = strides.steps[i] = step->expr();
    offset = offset - *step * Linear::of(axes[i].var);
  }
  strides.offset = offset.expr();
  const bool is_size = std::ranges::all_of(variables_of(strides.offset), is_dim);
  return is_size && is_int(innermost, 1) ? std::optional(strides) : std::nullopt;
}

class StorageSharer {
 public:
  StorageSharer(const std::vector<Group>& groups, Graph& graph)
      : groups_(groups), graph_(graph), table_(graph.storage) {
    for (const Port& input : graph.inputs) append(early_sizes_, input.buffer.shape());
    for (const Group& group : groups) {
      (group.is_host() ? host_results_ : kernel_results_).insert(group.results.begin(), group.results.end());
      for (const Stage& stage : group.stages) {
        for (const Buffer& input : stage.inputs()) readers_[input].push_back(&stage);
      }
    }
  }

  std::vector<Group> run() && {
    for (const Group& group : groups_ | std::views::reverse) place_sources(group);
    std::vector<Group> remaining;
    for (Group& group : kept_ | std::views::reverse) {
      if (!try_viewing(group)) remaining.push_back(std::move(group));
    }
    return remaining;
  }

 private:
  void place_sources(const Group& group) {
    if (const Stage* copy = as_copy(group)) {
      if (const auto storage = place_for_source(*copy)) {
        return table_.place(copy->value()->buffer(), *storage);
      }
    } else if (try_splitting(group) || try_splitting_copied(group)) {
      return;
    }
    kept_.push_back(group);
  }

  /// Where the source of a copy must lie for the copy to have nothing to do, if it may lie there.
  std::optional<Storage> place_for_source(const Stage& copy) const {
    const Buffer& source = copy.value()->buffer();
    const bool is_computed = kernel_results_.contains(source) || host_results_.contains(source);
    if (!is_computed || table_.contains(source) || graph_.is_read_outside(source)) return std::nullopt;
    // A destination that is neither placed nor a port can become a view of the source instead.
    if (!table_.contains(copy.output()) && !graph_.is_read_outside(copy.output())) return std::nullopt;

    const auto strides = invert(copy);
    if (!strides) return std::nullopt;
    const Storage storage{table_.of(copy.output()).base, *strides};
    return suits(source, storage) ? std::optional(storage) : std::nullopt;
  }

  /// The strides that put each element of a copy's source where the copy would.
  std::optional<Strides> invert(const Stage& copy) const {
    const Buffer& source = copy.value()->buffer();
    if (!can_prove_equal(element_count(source.shape()), element_count(copy.output().shape()))) {
      return std::nullopt;
    }
    const auto axes = axes_over(source);
    Analyzer over_copy(copy.axes);
    const Substitution point = solve(copy.value()->operands, vars_of(axes), vars_of(copy.axes), over_copy);
    if (point.size() < copy.axes.size()) return std::nullopt;

    Analyzer over_source(axes);
    const Indices element = substitute(vars_of(copy.axes), point);
    return strides_for(address_of(table_.as_stored(copy.output()), element, over_source), axes);
  }

  bool suits(const Buffer& source, const Storage& storage) const {
    const bool stays_dense = is_dense(storage.strides, source.shape());
    // Nested graphs have been written for a dense tensor, and give it all of its memory.
    if (host_results_.contains(source)) {
      // A state has its room only once the host has made that, which may be later.
      return stays_dense && !host_results_.contains(storage.base) &&
             can_prove_equal(element_count(source.shape()), element_count(storage.base.shape()));
    }
    // The base gets its memory when the source is computed, so all its sizes must be known by then.
    const auto is_known = [&](const Expr& dim) {
      return uses(early_sizes_, dim) || uses(source.shape(), dim);
    };
    const Shape sizes =
        concatenated(concatenated(storage.base.shape(), storage.strides.steps), {storage.strides.offset});
    const bool is_in_time = std::ranges::all_of(
        sizes, [&](const Expr& size) { return std::ranges::all_of(variables_of(size), is_known); });
    return is_in_time && (stays_dense || readers_keep_their_steps(source, storage.strides));
  }

  /// A reader that runs from one row on into the next, as after a Flatten, would have to divide.
  bool readers_keep_their_steps(const Buffer& tensor, const Strides& strides) const {
    if (!readers_.contains(tensor)) return true;
    const Buffer strided = edited(tensor, [&](TensorNode& node) { node.strides = strides; });
    for (const Stage* reader : readers_.at(tensor)) {
      Analyzer analyzer(reader->all_axes());
      for (const Expr& load : reader->loads()) {
        if (load->buffer() != tensor) continue;
        const Linear before = address_of(tensor, load->operands, analyzer);
        const Linear after = address_of(strided, load->operands, analyzer);
        const auto bends = [&](const Axis& axis) {
          return stride_along(before, axis.var) && !stride_along(after, axis.var);
        };
        if (std::ranges::any_of(reader->all_axes(), bends)) return false;
      }
    }
    return true;
  }

  /// A map for one part of a concatenation, whose result lies in that of the whole.
  Stage piece_of(const Stage& whole, size_t axis, const Concatenation::Part& part) {
    std::vector<Axis> axes = whole.axes;
    axes[axis].extent = part.extent;
    const Expr& var = axes[axis].var;
    Stage piece = tabulate(whole.output().name(), substitute(part.value, {{var, var + part.start}}), axes);
    piece.origins = whole.origins;
    piece.simplify();

    Storage storage = table_.of(whole.output());
    storage.strides.offset = simplify(storage.strides.offset + part.start * storage.strides.steps[axis]);
    table_.place(piece.output(), storage);
    return piece;
  }

  /// Takes a group that ends in a concatenation apart, if enough of the parts then need no kernel.
  bool try_splitting(const Group& group) {
    const Stage& whole = group.stages.back();
    const bool is_plain = group.results.size() == 1 && std::ranges::none_of(group.stages, is_anchor);
    const auto concatenation =
        is_plain && !is_empty(whole.output()) ? match_concatenation(whole) : std::nullopt;
    if (!concatenation) return false;

    std::vector<Stage> stages(group.stages.begin(), group.stages.end() - 1);
    for (const auto& part : concatenation->parts) {
      stages.push_back(piece_of(whole, concatenation->axis, part));
    }
    const std::vector<Group> parts = fuse(stages);

    int64_t saved_bytes = 0;
    int64_t launches = 0;
    for (const Group& part : parts) {
      const Stage* copy = as_copy(part);
      if (copy != nullptr && place_for_source(*copy)) {
        saved_bytes += std::min(ample(bytes_of(copy->output())), limits::kElements);
      } else {
        ++launches;
      }
    }
    if (saved_bytes <= std::max<int64_t>(launches - 1, 0) * kBytesPerLaunch && !has_many_open_parts(whole)) {
      for (const Stage& piece : std::span(stages).last(concatenation->parts.size())) {
        table_.erase(piece.output());
      }
      return false;
    }
    for (const Group& part : parts | std::views::reverse) place_sources(part);
    return true;
  }

  /// The same where a copy follows in the group, to an output or into a larger concatenation.
  bool try_splitting_copied(const Group& group) {
    if (group.stages.size() < 2 || group.results.size() > 1 || !is_view(group.stages.back())) return false;
    const Stage& copy = group.stages.back();
    Group before{{group.stages.begin(), group.stages.end() - 1}};
    before.results = before.stages.back().outputs;
    const Buffer& whole = before.results[0];
    if (copy.value()->buffer() != whole || !match_concatenation(before.stages.back())) return false;

    const auto strides = invert(copy);
    if (!strides) return false;
    table_.place(whole, {table_.of(copy.output()).base, *strides});
    if (try_splitting(before)) return true;
    table_.erase(whole);
    return false;
  }

  /// Makes the result of a copy a view of its source.
  bool try_viewing(const Group& group) {
    const Stage* copy = as_copy(group);
    if (copy == nullptr) return false;
    const Buffer& source = copy->value()->buffer();
    const Buffer& view = copy->output();
    if (graph_.is_read_outside(view) || table_.contains(view) || graph_.constants.contains(source)) {
      return false;
    }

    Analyzer analyzer(copy->axes);
    const auto strides =
        strides_for(address_of(table_.as_stored(source), copy->value()->operands, analyzer), copy->axes);
    if (!strides || !readers_keep_their_steps(view, *strides)) return false;
    table_.place(view, {table_.of(source).base, *strides});
    return true;
  }

  const std::vector<Group>& groups_;
  const Graph& graph_;
  StorageTable& table_;
  /// The extents of the graph's inputs, whose dimensions are known when it begins.
  Shape early_sizes_;
  BufferSet kernel_results_;
  BufferSet host_results_;
  BufferMap<std::vector<const Stage*>> readers_;
  /// The groups that still run, the last first.
  std::vector<Group> kept_;
};

}  // namespace

void share_storage(std::vector<Group>& groups, Graph& graph) { groups = StorageSharer(groups, graph).run(); }

}  // namespace kiln
