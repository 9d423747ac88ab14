// Joins neighbouring open axes into one count of rows, so that tiles run across the ends of lines and images:
//
//   y[n: batch, h: height, w: width, c: 64] = sum[k: 32](x[n, h, w, k] * weights[k, c])
// ->
//   y[n: rows, c: 64]                       = sum[k: 32](x[n, k] * weights[k, c])
#include <numeric>

#include "arith/linear.h"
#include "arith/simplify.h"
#include "plan/plain_sizes.h"
#include "support/containers.h"
#include "support/limits.h"

namespace kiln {
namespace {

template <typename Item>
void erase_at(std::vector<Item>& items, size_t position) {
  items.erase(items.begin() + static_cast<ptrdiff_t>(position));
}

/// Two neighbouring axes of one stage, and all that must be joined if they are.
class Joint {
 public:
  Joint(const Group& group, size_t stage, const Axis& outer, const Axis& inner)
      : group_(group), extents_{outer.extent, inner.extent}, pairs_(group.stages.size()) {
    pairs_[stage] = {outer.var, inner.var};
  }

  /// Follows the pair through the tensors that it indexes, to their other readers and their writers.
  bool can_spread() {
    for (size_t known = 0;; known = places_.size()) {
      for (size_t i = 0; i < pairs_.size(); ++i) {
        for (const Expr& element : elements_of(group_.stages[i])) {
          if (!follow(element, group_.stages[i], pairs_[i])) return false;
        }
      }
      if (places_.size() == known) return true;
    }
  }

  /// The group with one axis for each pair, unless a stage uses one of its two by itself.
  std::optional<Group> joined(const Expr& extent) const {
    BufferMap<Buffer> buffers;
    const auto joined_buffer = [&](const Buffer& buffer) {
      if (!places_.contains(buffer)) return buffer;
      const auto [entry, is_new] = buffers.try_emplace(buffer);
      if (is_new) entry->second = with_joined_dimensions(buffer, extent);
      return entry->second;
    };
    Group result{group_.stages, map(group_.results, joined_buffer)};
    for (size_t i = 0; i < pairs_.size(); ++i) {
      if (pairs_[i].empty()) continue;
      Stage& stage = result.stages[i];
      const Axis both{make_var(name_of(pairs_[i][0])), extent};
      stage.rewrite_exprs([&](const Expr& node) {
        if (node->op != Op::Load || !places_.contains(node->buffer())) return node;
        Indices indices = node->operands;
        erase_at(indices, places_.at(node->buffer()));
        indices[places_.at(node->buffer())] = both.var;
        return load(joined_buffer(node->buffer()), indices);
      });
      if (uses(stage.values(), pairs_[i][0]) || uses(stage.values(), pairs_[i][1])) return std::nullopt;
      std::vector<Axis>& axes = uses(vars_of(stage.axes), pairs_[i][0]) ? stage.axes : stage.reduction().axes;
      const size_t place = index_of(vars_of(axes), pairs_[i][0]);
      erase_at(axes, place);
      axes[place] = both;
      stage.outputs = map(stage.outputs, joined_buffer);
    }
    return result;
  }

 private:
  static std::vector<Expr> elements_of(const Stage& stage) {
    const auto written = [&](const Buffer& output) { return output(vars_of(stage.axes)); };
    return concatenated(stage.loads(), map(stage.outputs, written));
  }

  static bool has_pair_at(const std::vector<Expr>& items, size_t place, const std::vector<Expr>& pair) {
    return place + 1 < items.size() && equal(items[place], pair[0]) && equal(items[place + 1], pair[1]);
  }

  bool are_neighbours(const std::vector<Expr>& pair, const std::vector<Axis>& axes) const {
    const size_t place = index_of(vars_of(axes), pair[0]);
    return has_pair_at(vars_of(axes), place, pair) && has_pair_at(extents_of(axes), place, extents_);
  }

  bool follow(const Expr& element, const Stage& stage, std::vector<Expr>& pair) {
    const Buffer& buffer = element->buffer();
    const Indices& indices = element->operands;
    if (const auto place = places_.find(buffer); place != places_.end()) {
      if (!pair.empty()) return has_pair_at(indices, place->second, pair);
      pair = {indices[place->second], indices[place->second + 1]};
      return are_neighbours(pair, stage.axes) || are_neighbours(pair, stage.reduce_axes());
    }
    const size_t place = pair.empty() ? indices.size() : index_of(indices, pair[0]);
    if (place == indices.size()) return true;
    places_.emplace(buffer, place);
    if (!has_pair_at(indices, place, pair) || !has_pair_at(buffer.shape(), place, extents_)) return false;
    return !buffer->strides ||
           can_prove_equal(buffer->strides->steps[place], buffer->strides->steps[place + 1] * extents_[1]);
  }

  Buffer with_joined_dimensions(const Buffer& buffer, const Expr& extent) const {
    const size_t place = places_.at(buffer);
    return edited(buffer, [&](TensorNode& node) {
      erase_at(node.shape, place);
      node.shape[place] = extent;
      if (node.strides) erase_at(node.strides->steps, place);
    });
  }

  const Group& group_;
  Shape extents_;
  /// For each stage, its two variables or none.
  std::vector<std::vector<Expr>> pairs_;
  /// For each tensor, the first of its two dimensions.
  BufferMap<size_t> places_;
};

/// The product keeps its constant factor, which may fill vectors.
Expr name_product(PlainGroup& plain, const Expr& a, const Expr& b) {
  const Linear product = Linear::of(a * b);
  int64_t factor = product.constant();
  for (const Term& term : product.terms()) factor = std::gcd(factor, term.coefficient);
  const Expr rest = product.split_by(factor).first.expr();
  return is_dim(rest) ? product.expr()
                      : Linear(Term{plain.name("rows", rest, {0, limits::kElements}), factor}).expr();
}

bool try_joining(PlainGroup& plain, size_t stage, const std::vector<Axis>& axes) {
  for (size_t i = 0; i + 1 < axes.size(); ++i) {
    const auto& [outer, inner] = std::tie(axes[i], axes[i + 1]);
    if (is_const(outer.extent * inner.extent) || !is_real(outer) || !is_real(inner)) continue;
    Joint joint(plain.group, stage, outer, inner);
    if (!joint.can_spread()) continue;
    if (auto joined = joint.joined(name_product(plain, outer.extent, inner.extent))) {
      plain.group = *std::move(joined);
      return true;
    }
  }
  return false;
}

}  // namespace

void join_open_axes(PlainGroup& plain) {
  if (!std::ranges::all_of(plain.group.stages, &Stage::is_definition)) return;
  for (size_t i = 0; i < plain.group.stages.size();) {
    const Stage stage = plain.group.stages[i];
    if (!try_joining(plain, i, stage.axes) && !try_joining(plain, i, stage.reduce_axes())) ++i;
  }
}

}  // namespace kiln
