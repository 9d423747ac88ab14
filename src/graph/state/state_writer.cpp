// A cache that grows by a concatenation
//
//   present[b, h, t, d] = t < past ? cache[b, h, t, d] : fresh[b, h, t - past, d]
//
// becomes
//
//   the host makes room in `stored` for past + new rows
//   rows[t, b, h, d]    = fresh[b, h, t, d]          which lies in `stored`, after its first `past` rows
//   the host gives `whole`                           which is `stored`, once those rows are there
//   present[b, h, t, d] = whole[t, b, h, d]          a view
//
// Where data decide which rows change, a reduction finds the first and the last of them. Those between that
// do not change are taken from the copy that the host keeps in case the run fails.
#include "graph/state/state_writer.h"

#include "arith/simplify.h"
#include "arith/typical.h"
#include "ir/reducer.h"
#include "support/containers.h"

namespace kiln {
namespace {

Stage reduction_over(const std::vector<Axis>& axes, Op op, const Expr& value, const std::string& name) {
  const Stage table = tabulate(name, value, axes);
  return {.outputs = {make_buffer(name, value.dtype(), {})},
          .body = Stage::Reduction{table.axes, {table.value()}, simple_reducer(op, value.dtype())}};
}

bool sets_any(const std::vector<HostStep>& steps, const std::vector<Expr>& sizes);

bool sets_any(const Stage& stage, const std::vector<Expr>& sizes) {
  return stage.is_host() && sets_any(steps_of(stage), sizes);
}

/// Whether the steps set a dimension of those sizes.
bool sets_any(const std::vector<HostStep>& steps, const std::vector<Expr>& sizes) {
  const Overloaded sets = {
      [&](const Graph& graph) {
        return std::ranges::any_of(graph.stages, [&](const Stage& stage) { return sets_any(stage, sizes); });
      },
      [&](const SizeRead& read) { return uses(sizes, read.dim); },
      [&](const Branch& branch) { return sets_any(branch.body, sizes); },
      [&](const Repeat& loop) { return uses(sizes, loop.counter) || sets_any(loop.body, sizes); },
      [](const auto&) { return false; }};
  return std::ranges::any_of(steps, [&](const HostStep& step) { return std::visit(sets, step.kind()); });
}

/// It goes as early as its sizes are known, since shared storage may have any later kernel write the state.
void insert_update(std::vector<Stage>& stages, const StateUpdate& update) {
  const std::vector<Expr> sizes = concatenated(update.shape, {update.first_row, update.end_row});
  auto place = stages.end();
  while (place != stages.begin() && !sets_any(*std::prev(place), sizes)) --place;
  stages.insert(place, control_stage({update}, {update.spare}));
}

Storage in_rows_of(const Buffer& base, const Shape& shape, const Expr& first_row) {
  const std::vector<Expr> steps = dense_steps(shape);
  return {base, {steps.empty() ? first_row : simplify(first_row * steps[0]), steps}};
}

}  // namespace

void StateWriter::drop(const Buffer& output) {
  std::erase_if(graph_.outputs, [&](const Port& port) { return port.buffer == output; });
}

/// A host stage with no steps keeps the kernel alive, and `gives` come after it.
void StateWriter::write(const Storage& place, const Expr& value, const std::vector<Axis>& axes,
                        size_t position, const std::vector<Buffer>& gives) {
  Stage rows = tabulate("state", cast(place.base.dtype(), value), axes);
  rows.origins = graph_.stages[position].origins;
  rows.simplify();
  graph_.operands.push_back(rows.output());
  graph_.storage.place(rows.output(), place);
  Stage written = control_stage({}, gives);
  std::get<Stage::Host>(written.body).reads = rows.outputs;
  append(added_[position], std::array{rows, written});
}

void StateWriter::replace(const State& state, const Buffer& output) {
  const auto copy = std::ranges::find(graph_.stages, output, &Stage::output);
  const Shape shape = extents_of(copy->axes);
  const Shape stored = rows_first(shape, state.axis);
  const Expr zero = int_constant(DType::I64, 0);
  const Buffer spare = make_buffer("spare", state.stored.dtype(), stored);
  updates_.push_back({state.stored, spare, shape, zero, state.axis ? stored[0] : zero});
  write(in_rows_of(state.axis ? state.stored : spare, stored, zero), copy->value(),
        rows_first(copy->axes, state.axis), copy - graph_.stages.begin());
  drop(output);
}

StateWriter::Rows StateWriter::find_changed_rows(const fate::Rewritten& fate) {
  const Stage& stage = graph_.stages[fate.stage];
  const std::vector<Axis> axes = axes_used(fate.keeps, stage.axes);
  while (key_vars_.size() < axes.size()) key_vars_.push_back(make_var("key"));
  const std::vector<Expr> vars(key_vars_.begin(), key_vars_.begin() + std::ssize(axes));
  const auto key =
      concatenated(extents_of(axes), {simplify(substitute(fate.keeps, pair_up(vars_of(axes), vars)))});
  for (const auto& [known, rows] : known_rows_) {
    if (equal(known, key)) return rows;
  }

  const auto& [row, extent] = stage.axes[fate.axis];
  const Stage least = reduction_over(axes, Op::Min, select(fate.keeps, extent, row), "first_row");
  const Stage greatest = reduction_over(axes, Op::Max, select(fate.keeps, 0, row + 1), "end_row");
  const Expr first = min(least.output()(Indices()), extent);
  const Stage start = tabulate("size", first, {});
  const Stage count = tabulate("size", max(greatest.output()(Indices()), first) - first, {});
  const std::string suffix = known_rows_.empty() ? "" : fmt::format("_{}", known_rows_.size());
  const Rows rows = {dim("first_row" + suffix), dim("new_rows" + suffix)};
  const Stage read =
      control_stage({SizeRead{start.output(), rows.first}, SizeRead{count.output(), rows.count}}, {});
  append(graph_.operands, std::array{start.output(), count.output()});
  for (Stage own : {least, greatest, start, count, read}) {
    own.origins = stage.origins;
    added_[fate.stage].push_back(std::move(own));
  }
  return known_rows_.emplace_back(key, rows).second;
}

void StateWriter::rewrite(const State& cache, const fate::Rewritten& fate) {
  Stage& stage = graph_.stages[fate.stage];
  const auto [row, extent] = stage.axes[fate.axis];
  const Expr& past = cache.stored.shape()[0];
  const Rows changed = fate.appends ? Rows{past, simplify(extent - past)} : find_changed_rows(fate);

  std::vector<Axis> axes = rows_first(stage.axes, fate.axis);
  const Buffer whole = make_buffer(stage.output().name(), cache.stored.dtype(), extents_of(axes));
  Shape saved = whole.shape();
  saved[0] = simplify(min(max(past - changed.first, 0), changed.count));
  const Buffer spare = make_buffer("spare", cache.stored.dtype(), saved);
  updates_.push_back(
      {cache.stored, spare, extents_of(stage.axes), changed.first, simplify(changed.first + changed.count)});

  const DType dtype = stage.output().dtype();
  axes[0].extent = changed.count;
  const Expr value =
      kiln::rewrite(substitute(stage.value(), {{row, row + changed.first}}), [&](const Expr& node) {
        return node->op == Op::Load && node->buffer() == cache.input.buffer
                   ? cast(dtype, spare(vars_of(axes)))
                   : node;
      });
  write(in_rows_of(cache.stored, whole.shape(), changed.first), value, axes, fate.stage, {whole});
  graph_.storage.place(whole, in_rows_of(cache.stored, whole.shape(), int_constant(DType::I64, 0)));
  stage.body = Stage::Map{cast(dtype, whole(vars_of(axes)))};
}

void StateWriter::finish(const std::vector<State>& states) && {
  std::vector<Stage> stages;
  for (size_t i = 0; i < graph_.stages.size(); ++i) {
    append(stages, added_[i]);
    stages.push_back(std::move(graph_.stages[i]));
  }
  for (const StateUpdate& update : updates_) insert_update(stages, update);
  graph_.stages = std::move(stages);

  BufferMap<const State*> caches;
  for (const State& state : states) {
    if (state.axis) caches.emplace(state.input.buffer, &state);
  }
  for (Port& input : graph_.inputs) {
    if (caches.contains(input.buffer)) input.buffer = caches.at(input.buffer)->stored;
  }
  for (Stage& stage : graph_.stages) {
    stage.rewrite_exprs([&](const Expr& node) {
      if (node->op != Op::Load || !caches.contains(node->buffer())) return node;
      const State& cache = *caches.at(node->buffer());
      return cast(node.dtype(), cache.stored(rows_first(node->operands, cache.axis)));
    });
  }
  remove_dead_stages(graph_);
}

}  // namespace kiln
