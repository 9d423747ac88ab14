// Horizontal fusion of products that have the same structure, epilogues included:
//
//   q[m, n] = sum of x[m, k] * wq[k, n]           all[i, m, n] = sum of x[m, k] * w[i, k, n]
//   v[m, n] = sum of x[m, k] * wv[k, n]    ->     q[m, n] = all[0, m, n],  v[m, n] = all[1, m, n]
//
// `join_products` takes those that differ in width, or that meet again in one map.

#include "graph/groups/stack_products.h"

#include <cstring>

#include "compute/contraction.h"
#include "compute/loop_nests.h"
#include "ir/printer.h"
#include "support/containers.h"

namespace kiln {
namespace {

/// A product that is further off would keep its result in memory for longer than one launch is worth.
constexpr size_t kReach = 8;

class Stacker {
 public:
  Stacker(std::vector<Group>& groups, Graph& graph) : groups_(groups), graph_(graph) {
    for (const Group& group : groups) {
      for (const Buffer& input : group.inputs()) ++reader_counts_[input];
    }
  }

  void run() {
    for (size_t first = 0; first < groups_.size(); ++first) {
      if (!is_product(groups_[first])) continue;
      std::vector<size_t> members = {first};
      for (size_t next = first + 1; next < std::min(first + kReach, groups_.size()); ++next) {
        if (is_twin(groups_[first], groups_[next])) members.push_back(next);
      }
      if (members.size() > 1) stack(members);
    }
  }

 private:
  /// Packed weights with no window, and then only maps.
  bool is_product(const Group& group) const {
    const auto product = match_contraction(group.stages.front());
    return product && product->pattern() == Pattern::Contraction && product->window.empty() &&
           product->right.panel_width() && group.results.size() == 1 &&
           !graph_.is_read_outside(group.results[0]) &&
           std::ranges::all_of(std::span(group.stages).subspan(1), &Stage::is_map);
  }

  bool is_own_constant(const Buffer& input) const {
    return graph_.constants.contains(input) && reader_counts_.at(input) == 1 &&
           !graph_.is_read_outside(input);
  }

  bool is_twin(const Group& first, const Group& other) const {
    const auto agree = [&](const Buffer& a, const Buffer& b) {
      return a == b ? !a->panel_width : is_own_constant(a) && is_own_constant(b);
    };
    const auto structure = [](const Group& group) {
      return structural_key(to_function("", group.stages, group.inputs(), group.results));
    };
    return std::ranges::equal(first.inputs(), other.inputs(), agree) && is_product(other) &&
           equal(first.results[0].shape(), other.results[0].shape()) && structure(first) == structure(other);
  }

  static Buffer with_first_axis(const Buffer& buffer, const Expr& count) {
    return edited(clone(buffer, buffer.name()),
                  [&](TensorNode& node) { node.shape.insert(node.shape.begin(), count); });
  }

  /// The constants end to end. They leave the graph.
  Buffer stack_constants(const std::vector<Buffer>& parts, const Expr& count) {
    const Buffer whole = with_first_axis(parts[0], count);
    const Array data(whole.dtype(), static_shape(whole.shape()).value());
    for (size_t i = 0; i < parts.size(); ++i) {
      const Array part = graph_.constants.extract(parts[i]).mapped();
      std::memcpy(data.data() + i * part.byte_size(), part.data(), part.byte_size());
    }
    graph_.constants.emplace(whole, data);
    return whole;
  }

  void stack(const std::vector<size_t>& members) {
    const Expr count = int_constant(DType::I64, std::ssize(members));
    Group whole = groups_[members[0]];
    BufferMap<Buffer> stacked;
    const auto inputs = map(members, [&](size_t member) { return groups_[member].inputs(); });
    for (size_t i = 0; i < inputs[0].size(); ++i) {
      if (!is_own_constant(inputs[0][i])) continue;
      stacked.emplace(inputs[0][i],
                      stack_constants(map(inputs, [&](const auto& own) { return own[i]; }), count));
    }
    for (size_t i = 0; Stage & stage : whole.stages) {
      const Axis member{make_var("member"), count};
      stage.rewrite_exprs([&](const Expr& node) {
        const bool is_stacked = node->op == Op::Load && stacked.contains(node->buffer());
        return is_stacked ? stacked.at(node->buffer())(concatenated({member.var}, node->operands)) : node;
      });
      stage.axes.insert(stage.axes.begin(), member);
      stage.outputs = {stacked[stage.output()] = with_first_axis(stage.output(), count)};
      for (const size_t other : std::span(members).subspan(1)) {
        for (const std::string& origin : groups_[other].stages[i].origins)
          append_unique(stage.origins, origin);
      }
      ++i;
    }
    whole.results = whole.stages.back().outputs;

    for (size_t i = 0; i < members.size(); ++i) {
      Stage view = groups_[members[i]].stages.back();
      view.body = Stage::Map{whole.results[0](concatenated({i}, vars_of(view.axes)))};
      groups_[members[i]].stages = {view};
    }
    for (const Buffer& input : whole.inputs()) reader_counts_.try_emplace(input, 1);
    reader_counts_.emplace(whole.results[0], members.size());
    groups_.insert(groups_.begin() + static_cast<ptrdiff_t>(members[0]), std::move(whole));
  }

  std::vector<Group>& groups_;
  Graph& graph_;
  BufferMap<size_t> reader_counts_;
};

}  // namespace

void stack_products(std::vector<Group>& groups, Graph& graph) { Stacker(groups, graph).run(); }

}  // namespace kiln
