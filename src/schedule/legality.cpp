// The checks that follow every step. A step may break an earlier choice, as when it moves a block into a loop
// that is already parallel. So before it is committed, each concurrent or unrolled loop, each reduction and
// each double or rolling buffer is checked again. The costly part is the proof that a loop's iterations are
// independent, and that is remembered for as long as the loop's statement is unchanged.
#include "schedule/legality.h"

#include "ir/reduction.h"
#include "schedule/buffering.h"
#include "schedule/dependence.h"
#include "support/containers.h"
#include "support/integer.h"

namespace kiln {
namespace {

constexpr int64_t kMaxLanes = 2048;
/// The most copies of a statement that unrolling may make.
constexpr int64_t kMaxUnrolled = 4096;

/// Whether the lanes might disagree on the bounds of a loop inside. Data that an idle lane must not read
/// counts as a disagreement.
bool has_uneven_loops(const For& loop) {
  const auto is_fixed = [](const For* inner) { return is_size(inner->start + inner->count); };
  if (std::ranges::all_of(find_all<For>(loop.body), is_fixed)) return false;
  const std::vector<Buffer> written = buffers_written(loop.body);
  const auto varies = [&](const Expr& value) {
    return uses(value, loop.var) || overlaps(buffers_read(Evaluate{value}), written);
  };
  return std::ranges::any_of(accesses_of(loop.body), [&](const Access& access) {
    return std::ranges::any_of(access.sweeps, [&](const Sweep& sweep) {
      const Expr end = sweep.start + sweep.count;
      return varies(end) || (end->reads_memory && std::ranges::any_of(access.conditions, varies));
    });
  });
}

std::optional<Objection> check_vector_body(const For& loop, const std::string& it) {
  for (const For* inner : find_all<For>(loop.body)) {
    if (is_concurrent(inner->kind)) {
      return Objection{
          fmt::format("{} holds the {} loop '{}'", it, to_string(inner->kind), name_of(inner->var)),
          "vectorize only an innermost loop; reorder or fuse the two"};
    }
  }
  if (has_uneven_loops(loop)) {
    return Objection{it + " holds a loop whose bounds vary", "leave the loop serial, or make it parallel"};
  }
  // A procedure's own few variables become vectors.
  std::vector<Buffer> variables;
  for (const Block* block : find_all<Block>(loop.body)) {
    if (block->iterators.empty() || !find_all<Block>(block->body).empty()) continue;
    append(variables, buffers_allocated(block->body));
  }
  for (const Alloc* alloc : find_all<Alloc>(loop.body)) {
    if (contains(variables, alloc->buffer) && static_shape(alloc->buffer.shape())) continue;
    return Objection{fmt::format("{} would need a copy of '{}' for each lane", it, alloc->buffer.name()),
                     "compute that buffer at a loop further out, or inline it"};
  }
  if (!find_all<Evaluate>(loop.body).empty()) {
    return Objection{it + " holds a prefetch or an intrinsic", "vectorize a loop further in"};
  }
  return std::nullopt;
}

std::optional<Objection> check_extent(const Site& site, const std::string& it) {
  const For& loop = site.loop();
  if (loop.kind != LoopKind::Vector && loop.kind != LoopKind::Unrolled) return std::nullopt;
  const std::string hint = "split it by a small constant, and take the inner loop";
  const int64_t extent = loop.count.as_int().value_or(0);
  if (extent < 1) {
    return Objection{
        fmt::format("{} has the extent {}, which is not a positive constant", it, to_string(loop.count)),
        hint};
  }
  if (loop.kind == LoopKind::Vector) {
    if (extent > kMaxLanes) {
      return Objection{fmt::format("{} would have more than {} lanes", it, kMaxLanes), hint};
    }
    return check_vector_body(loop, it);
  }
  int64_t copies = extent;
  for (const Stmt& ancestor : site.ancestors) {
    const auto* outer = ancestor.as<For>();
    if (outer != nullptr && outer->kind == LoopKind::Unrolled) {
      copies = checked_mul(copies, outer->count.as_int().value());
    }
  }
  if (copies > kMaxUnrolled) {
    return Objection{fmt::format("{} would make {} copies of its body", it, copies), hint};
  }
  return std::nullopt;
}

/// The proofs of the last step, and those of this one so far.
struct Proofs {
  const std::vector<IndependentLoop> earlier;
  std::vector<IndependentLoop>& current;
};

/// The buffer that keeps the loop's iterations from running at once, if there is one.
std::optional<Buffer> find_conflict(const Site& site, Proofs& proofs) {
  IndependentLoop claim{site.stmt};
  for (const For* outer : site.loops()) {
    append(claim.context, std::array{outer->var, outer->start, outer->count});
  }
  const auto proves_claim = [&](const IndependentLoop& proof) {
    return proof.loop.identical(claim.loop) && equal(proof.context, claim.context);
  };
  // Inside a block, a proof may also rest on that block's predicate.
  const bool is_memorable = site.owner() == nullptr;

  if (!is_memorable || std::ranges::none_of(proofs.earlier, proves_claim)) {
    // Threads can combine the steps of a reduction, but not those that an intrinsic takes.
    const For& loop = site.loop();
    const auto is_call = [](const Evaluate* statement) { return statement->value->op == Op::Call; };
    const bool combines = loop.axis && is_thread_axis(*loop.axis) &&
                          std::ranges::none_of(find_all<Evaluate>(loop.body), is_call);
    Analyzer analyzer = site.context();
    if (auto carried = find_carried_buffer(loop, combines ? Steps::Commute : Steps::Conflict, analyzer)) {
      return carried;
    }
  }
  if (is_memorable) proofs.current.push_back(std::move(claim));
  return std::nullopt;
}

std::optional<Objection> check_loop(const Site& site, bool is_subject, Proofs& proofs) {
  const For& loop = site.loop();
  const std::string name = name_of(loop.var);
  const std::string it = is_subject ? "it" : fmt::format("the {} loop '{}'", to_string(loop.kind), name);
  if (auto objection = check_extent(site, it)) return objection;
  if (!is_concurrent(loop.kind)) return std::nullopt;

  for (const For* inner : find_all<For>(loop.body)) {
    if (!loop.axis || inner->axis != loop.axis) continue;
    return Objection{fmt::format("loops '{}' and '{}' would both be {}, one inside the other", name,
                                 name_of(inner->var), to_string(*loop.axis)),
                     "fuse them, or bind one to another axis"};
  }
  const auto carried = find_conflict(site, proofs);
  if (!carried) return std::nullopt;
  return carried_objection(loop, *carried, it, loop.kind == LoopKind::Vector ? "vectorize" : "parallelize");
}

/// How many of the block's loops are outside the place where its results are initialised.
size_t depth_of_init(const ScheduleState& state, const Site& site) {
  const Block& block = site.block();
  const std::vector<const For*> loops = site.loops();
  if (!block.init.empty()) {
    return std::ranges::find_if(loops, [&](const For* loop) { return drives_reduction(block, loop->var); }) -
           loops.begin();
  }
  return site.owner() != nullptr ? 0 : shared_depth(site, state.writers_of(writes_of(block)[0])[0]);
}

bool is_shifted(const Block& block, const Expr& var) {
  bool shifted = false;
  for (const Expr& binding : block.bindings) {
    walk(binding, [&](const Expr& node) { shifted |= node->op == Op::Min && uses(node, var); });
  }
  return shifted;
}

std::optional<Objection> check_reduction(const ScheduleState& state, const Site& site) {
  const Block& block = site.block();
  const std::vector<const For*> loops = site.loops();
  const auto reducing =
      map(filter(loops, [&](const For* loop) { return drives_reduction(block, loop->var); }), &For::var);
  const auto reducing_guards =
      filter(conjuncts(block.predicate), [&](const Expr& guard) { return uses_any(guard, reducing); });
  for (size_t i = 0; i < loops.size(); ++i) {
    const Expr& var = loops[i]->var;
    const bool reduces = uses(reducing, var);
    if (reduces ? drives_spatial(block, var) : uses(reducing_guards, var)) {
      return Objection{
          fmt::format("a loop would mix the spatial and reduction iterators of block '{}'", block.name),
          "fuse spatial loops with spatial loops, and reduction loops with reduction loops"};
    }
    if (is_shifted(block, var) && i >= depth_of_init(state, site)) {
      return Objection{
          fmt::format("block '{}' would accumulate twice where the last tile is shifted inwards", block.name),
          "keep the shifted loop outside the reduction and its init, or use another tail policy"};
    }
  }
  return std::nullopt;
}

std::optional<Objection> check_buffering(const Stmt& body, const Site* loop) {
  for (const Stmt& stmt : statements_of(body)) {
    const auto* alloc = stmt.as<Alloc>();
    if (alloc == nullptr || alloc->buffer->buffering == Buffering::Single) continue;
    const Buffer& buffer = alloc->buffer;
    const std::string hint =
        "compute its block at a serial loop of its consumer first, and take this step last";
    if (loop == nullptr || is_concurrent(loop->loop().kind)) {
      return Objection{fmt::format("'{}' does not live directly in a serial loop", buffer.name()), hint};
    }
    Analyzer analyzer = loop->context();
    if (buffer->buffering == Buffering::Pipelined && !find_fill(loop->loop(), buffer)) {
      return Objection{
          fmt::format(
              "'{}' cannot be filled an iteration early: its producer depends on the loop's other work",
              buffer.name()),
          hint};
    }
    if (buffer->buffering == Buffering::Rolling && !can_roll(loop->loop(), buffer, analyzer)) {
      return Objection{
          fmt::format("the part of '{}' in use is not a window that slides by a constant step with overlap",
                      buffer.name()),
          hint};
    }
  }
  return std::nullopt;
}

}  // namespace

Objection carried_objection(const For& loop, const Buffer& buffer, const std::string& subject,
                            const std::string& remedy) {
  for (const Block* block : find_all<Block>(loop.body)) {
    const auto steps = find_all<Reduce>(block->body);
    if (steps.empty() || !contains(steps[0]->buffers, buffer) || !drives_reduction(*block, loop.var)) {
      continue;
    }
    const std::string_view kind = steps[0]->reducer->simple_op() ? steps[0]->reducer->name() : "reduction";
    return {fmt::format("{} carries a {}", subject, kind),
            fmt::format("call rfactor({}) first, and {} the partial {}", name_of(loop.var), remedy,
                        kind == "sum" ? "sums" : "results")};
  }
  return {fmt::format("{} has iterations that may touch the same elements of '{}'", subject, buffer.name()),
          "choose a loop whose iterations write separate elements, or compute the buffer inside the loop"};
}

std::optional<Objection> find_objection(const ScheduleState& state, int64_t subject,
                                        std::vector<IndependentLoop>& proved) {
  Proofs proofs{std::exchange(proved, {}), proved};
  const Stmt& body = state.function().body;
  if (auto objection = check_buffering(body, nullptr)) return objection;
  for (const Site& site : sites_in(body)) {
    std::optional<Objection> objection;
    if (const auto* loop = site.stmt.as<For>()) {
      objection = check_loop(site, loop->id() == subject, proofs);
      if (!objection) objection = check_buffering(loop->body, &site);
    } else if (!find_all<Reduce>(site.stmt).empty() || !site.block().init.empty() ||
               std::ranges::any_of(site.block().iterators, &Iterator::is_reduction)) {
      objection = check_reduction(state, site);
    }
    if (objection) return objection;
  }
  return std::nullopt;
}

}  // namespace kiln
