// A loop is these steps, of which it has only those that it needs:
//
//   states := initial values, stacks := zeros
//   repeat:
//     next, rows := body(states)
//     if the stacks are full: move them into larger ones
//     stacks[step] := rows
//     states := next
//
// A graph that changes an extent leaves the new one in a scalar. That is read after the graph, so all the
// dimensions change at once.
#include "arith/simplify.h"
#include "compute/loop_nests.h"
#include "graph/draft/control_flow.h"
#include "support/containers.h"
#include "support/error.h"

namespace kiln {
namespace {

constexpr int64_t kFirstRows = 16;

Tensor filled(const Shape& shape, const Expr& value) {
  return compute(shape, [&](const Indices&) { return value; }, "fill");
}

/// One graph of the loop, and the dimensions that are set after it.
class Phase {
 public:
  Phase(GraphDraft& outer, const std::string& origin) : draft_(&outer), origin_(origin) {}

  GraphDraft& draft() { return draft_; }

  void write(const Buffer& destination, const Tensor& value) {
    draft_.output(destination, draft_.add({value}, origin_)[0]);
  }

  Buffer write_new(const Tensor& value) {
    Buffer buffer = placeholder(value.shape(), value.dtype(), value.name());
    write(buffer, value);
    return buffer;
  }

  /// Writes `value` to a scalar, and returns the step that reads it into `dim`.
  SizeRead leave(const Expr& dim, const Expr& value) {
    return {write_new(filled({}, cast(DType::I64, value))), dim};
  }

  void set(const Expr& dim, const Expr& value) { reads_.push_back(leave(dim, value)); }

  void append_to(std::vector<HostStep>& steps) && {
    Graph graph = std::move(draft_).finish();
    if (!graph.stages.empty() || !graph.requirements.empty()) steps.emplace_back(std::move(graph));
    append(steps, reads_);
  }

 private:
  GraphDraft draft_;
  const std::string& origin_;
  std::vector<SizeRead> reads_;
};

/// A copy whose result lies in the stack.
Graph store_row(const Buffer& stack, const Expr& step, const Buffer& row, const std::string& origin) {
  Stage copy = copy_stage(row, stack.name());
  copy.origins = {origin};
  const Buffer place = copy.output();
  Graph graph{.inputs = {{stack.name(), stack}, {row.name(), row}},
              .outputs = {{place.name(), place}},
              .stages = {copy}};
  graph.storage.place(place,
                      {stack, {simplify(step * element_count(row.shape())), dense_steps(row.shape())}});
  return graph;
}

class LoopWriter {
 public:
  LoopWriter(GraphDraft& draft, const Expr& trips, const std::vector<Tensor>& initial,
             const std::string& origin)
      : draft_(draft),
        origin_(origin),
        trips_(simplify(max(trips, 0))),
        initial_(draft.add(initial, origin)),
        step_(dim(origin + "_step", 0, std::min(trips_.as_int().value_or(kEndless), kMostSteps))),
        states_(map(initial_, [](const Tensor& value) { return clone(value, value.name()); })) {}

  std::vector<Tensor> write(const LoopBody& body) {
    std::optional<Phase> phase;
    Iteration iteration;
    do {
      GraphDraft& inner = phase.emplace(draft_, origin_).draft();
      for (const Buffer& state : states_) inner.input(state);
      iteration = body(inner, step_, states_);
    } while (widen_states(iteration.carried));

    const auto keep = [&](const Tensor& value) { return phase->write_new(value); };
    const std::vector<Buffer> next = map(iteration.carried, keep);
    rows_ = map(iteration.rows, keep);
    std::vector<SizeRead> updates;
    for (const auto& [state, axis] : changing_) {
      updates.push_back(phase->leave(states_[state].shape()[axis], next[state].shape()[axis]));
    }
    Expr condition = step_ < trips_;
    const bool may_stop = !is_always_true(iteration.goes_on, phase->draft());
    if (may_stop) {
      updates.push_back(phase->leave(dim(origin_ + "_goes_on", 0, 1), iteration.goes_on));
      condition = condition & ((step_ == 0) | (updates.back().dim != 0));
    }
    make_stacks(may_stop);

    std::vector<HostStep> trip;
    std::move(*phase).append_to(trip);
    if (capacity_.defined()) make_room(trip);
    for (size_t i = 0; i < rows_.size(); ++i) {
      trip.emplace_back(store_row(stacks_[i], step_, rows_[i], origin_));
    }
    advance(next, trip);
    append(trip, updates);

    std::vector<HostStep> steps = enter();
    steps.emplace_back(Repeat{step_, condition, std::move(trip)});
    draft_.add_control(std::move(steps), concatenated(states_, stacks_), origin_);
    return concatenated(states_, map(stacks_, [&](const Buffer& stack) { return filled_rows(stack); }));
  }

 private:
  static constexpr int64_t kMostSteps = std::numeric_limits<int32_t>::max();

  struct Place {
    size_t tensor;
    size_t axis;
  };

  bool changes(const Expr& extent) const { return uses_dim_since(extent, beginning_); }

  bool is_always_true(const Expr& condition, GraphDraft& inner) const {
    return is_true(inner.trace(inner.add({filled({}, condition)}, origin_)[0](Indices())));
  }

  /// Gives a dimension of its own to each extent that a trip may change, and returns whether there was one.
  bool widen_states(const std::vector<Tensor>& next) {
    if (next.size() != states_.size()) {
      fail("the body carries {} values, not {}", next.size(), states_.size());
    }
    const size_t before = changing_.size();
    for (size_t i = 0; i < states_.size(); ++i) {
      if (next[i].dtype() != states_[i].dtype()) {
        fail("the body turns carried value {} from {} into {}", i, to_string(states_[i].dtype()),
             to_string(next[i].dtype()));
      }
      if (next[i].rank() != states_[i].rank()) {
        fail("the body changes the rank of carried value {} from {} to {}", i, states_[i].rank(),
             next[i].rank());
      }
      Shape shape = states_[i].shape();
      for (size_t axis = 0; axis < shape.size(); ++axis) {
        if (changes(shape[axis]) || can_prove_equal(shape[axis], next[i].shape()[axis])) continue;
        shape[axis] = dim(fmt::format("{}_{}_{}", origin_, i, axis));
        changing_.push_back({i, axis});
      }
      states_[i] = edited(states_[i], [&](TensorNode& node) { node.shape = shape; });
    }
    return changing_.size() > before;
  }

  /// Stacks grow, unless their number of rows and the shape of a row are known before the loop.
  void make_stacks(bool may_stop) {
    std::vector<Shape> shapes = map(rows_, [](const Buffer& row) { return row.shape(); });
    for (size_t i = 0; i < shapes.size(); ++i) {
      for (size_t axis = 0; axis < shapes[i].size(); ++axis) {
        if (!changes(shapes[i][axis])) continue;
        shapes[i][axis] = dim(fmt::format("{}_row_{}_{}", origin_, i, axis));
        late_in_rows_.push_back({i, axis});
      }
    }
    if (!rows_.empty() && (may_stop || !late_in_rows_.empty())) capacity_ = dim(origin_ + "_capacity");
    for (size_t i = 0; i < shapes.size(); ++i) {
      const Shape shape = concatenated({capacity_.defined() ? capacity_ : trips_}, shapes[i]);
      stacks_.push_back(placeholder(shape, rows_[i].dtype(), "stack"));
    }
  }

  const Expr& stacked_extent(const Place& place) const {
    return stacks_[place.tensor].shape()[place.axis + 1];
  }

  std::vector<HostStep> enter() {
    Phase phase(draft_, origin_);
    for (size_t i = 0; i < states_.size(); ++i) phase.write(states_[i], initial_[i]);
    for (const auto& [state, axis] : changing_) {
      phase.set(states_[state].shape()[axis], initial_[state].shape()[axis]);
    }
    for (const Buffer& stack : stacks_) {
      const Shape shape =
          map(stack.shape(), [&](const Expr& extent) { return changes(extent) ? 0 : extent; });
      phase.write(stack, filled(shape, constant(stack.dtype(), 0)));
    }
    if (capacity_.defined()) phase.set(capacity_, 0);
    for (const Place& place : late_in_rows_) phase.set(stacked_extent(place), 0);
    std::vector<HostStep> steps;
    std::move(phase).append_to(steps);
    return steps;
  }

  /// Doubles the stacks when they are full, so each row is moved about twice however long the loop runs.
  void make_room(std::vector<HostStep>& trip) {
    for (const Place& place : late_in_rows_) {
      trip.emplace_back(Requirement{
          (step_ == 0) | (stacked_extent(place) == rows_[place.tensor].shape()[place.axis]),
          Message("node '{}': scan output {} changes its shape between trips", origin_, place.tensor)});
    }
    Phase save(draft_, origin_);
    const auto saved =
        map(stacks_, [&](const Buffer& stack) { return save.write_new(save.draft().input(stack)); });

    Phase grow(draft_, origin_);
    const Expr larger = capacity_ * 2 + kFirstRows;
    for (const Buffer& old : saved) grow.draft().input(old);
    for (size_t i = 0; i < stacks_.size(); ++i) {
      const auto element = [&](const Indices& at) {
        return if_then_else(at[0] < capacity_, saved[i](at), constant(saved[i].dtype(), 0));
      };
      grow.write(stacks_[i], compute(concatenated({larger}, rows_[i].shape()), element, "grow"));
    }
    grow.set(capacity_, larger);
    for (const Place& place : late_in_rows_) {
      grow.set(stacked_extent(place), rows_[place.tensor].shape()[place.axis]);
    }

    Branch when_full{step_ == capacity_};
    std::move(save).append_to(when_full.body);
    std::move(grow).append_to(when_full.body);
    trip.emplace_back(std::move(when_full));
  }

  void advance(const std::vector<Buffer>& next, std::vector<HostStep>& trip) {
    Phase phase(draft_, origin_);
    for (size_t i = 0; i < next.size(); ++i) phase.write(states_[i], phase.draft().input(next[i]));
    std::move(phase).append_to(trip);
  }

  Tensor filled_rows(const Buffer& stack) const {
    if (!capacity_.defined()) return stack;
    Shape shape = stack.shape();
    shape[0] = step_;
    return compute(shape, stack, "rows");
  }

  GraphDraft& draft_;
  const std::string& origin_;
  const Expr trips_;
  const std::vector<Tensor> initial_;
  /// Dimensions that are younger than this identity change from trip to trip.
  const int64_t beginning_ = next_id();
  const Expr step_;

  std::vector<Buffer> states_;
  /// The extents of states that are dimensions of their own.
  std::vector<Place> changing_;

  std::vector<Buffer> rows_;
  std::vector<Buffer> stacks_;
  /// The extents of rows that only the first trip tells.
  std::vector<Place> late_in_rows_;
  /// The rows that the stacks have room for. Undefined if they never grow.
  Expr capacity_;
};

}  // namespace

std::vector<Tensor> add_loop(GraphDraft& draft, const Expr& trips, const std::vector<Tensor>& initial,
                             const LoopBody& body, const std::string& origin) {
  return LoopWriter(draft, trips, initial, origin).write(body);
}

}  // namespace kiln
