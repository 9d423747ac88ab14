// Primitives that reshape loops.
#include "arith/simplify.h"
#include "ir/reduction.h"
#include "schedule/dependence.h"
#include "schedule/step.h"
#include "schedule/tails.h"
#include "support/containers.h"
#include "support/integer.h"

namespace kiln {
namespace {

constexpr int64_t kMaxFactor = int64_t{1} << 31;

/// Puts values in place of loop variables, and keeps the bindings in canonical form. No range is used,
/// so that every loop still shows in the bindings that it drives.
Stmt rebind(const Stmt& body, const Substitution& values) {
  return rewrite(substitute(body, values), [](const Stmt& stmt) -> Stmt {
    if (stmt.as<Block>() == nullptr) return stmt;
    Block block = *stmt.as<Block>();
    for (Expr& binding : block.bindings) binding = Linear::of(binding).expr();
    return block;
  });
}

Shape split_extents(const Step& step, const Expr& count, const std::vector<std::optional<int64_t>>& factors) {
  int64_t product = 1;
  for (const auto& factor : factors) {
    const int64_t given = factor.value_or(1);
    if (given < 1 || given > kMaxFactor / product) {
      step.refuse(fmt::format("the factor {} is out of range", given),
                  "give positive factors of a modest product");
    }
    product *= given;
  }
  const auto inferred = std::ranges::count(factors, std::optional<int64_t>());
  if (factors.size() < 2 || inferred > 1) {
    step.refuse("it takes two factors or more, and infers at most one", "write [None, 16]");
  }
  if (inferred == 0 && !can_prove(count <= product)) {
    step.refuse(fmt::format("the factors cover {} iterations, but it has {}", product, to_string(count)),
                "leave one factor to be inferred");
  }
  return map(factors, [&](const auto& factor) {
    return factor ? int_constant(DType::I64, *factor) : simplify(ceil_div(count, product));
  });
}

Expr shifted_index(const Step& step, const For& loop, const std::vector<Axis>& parts) {
  const std::string hint = "use the tail policy 'guard' or 'peel'";
  if (parts.size() != 2 || !is_const(parts[1].extent)) {
    step.refuse("a shift takes two factors, the inner one constant", hint);
  }
  if (!can_prove(parts[1].extent <= loop.count)) step.refuse("it may be shorter than one tile", hint);
  if (!can_prove_equal(parts[0].extent, ceil_div(loop.count, parts[1].extent))) {
    step.refuse("the factors give more tiles than it needs", "leave the outer factor to be inferred");
  }
  for (const Site& site : blocks_in(loop.body)) {
    const Block& block = site.block();
    if (drives_reduction(block, loop.var) ||
        (block.body.as<Store>() == nullptr && block.body.as<Reduce>() == nullptr)) {
      step.refuse(fmt::format("{} cannot run twice", site.description()), hint);
    }
  }
  return min(parts[0].var * parts[1].extent, simplify(loop.count - parts[1].extent)) + parts[1].var;
}

/// The loops from the outermost to the innermost of `sites`, each of which must hold only the next.
std::vector<const For*> perfect_nest(const Step& step, const std::vector<Site>& sites) {
  const auto depth = [](const Site& site) { return site.ancestors.size(); };
  std::vector<const For*> nest = {&std::ranges::min_element(sites, {}, depth)->loop()};
  const auto is_in_nest = [&](const Site& site) { return contains(map(nest, &For::id), site.loop().id()); };
  while (!std::ranges::all_of(sites, is_in_nest)) {
    const auto* next = nest.back()->body.as<For>();
    if (next == nullptr) {
      step.refuse(
          fmt::format("the loops are not one perfect nest: '{}' holds something else than the next loop",
                      name_of(nest.back()->var)),
          "shape the loops before placing blocks or prefetches between them");
    }
    nest.push_back(next);
  }
  return nest;
}

/// The loop as it stands in the function, where its private buffers show.
Site allocated_site(const ScheduleState& state, const For& loop) {
  const std::vector<Site> sites = sites_in(state.function().body);
  return *std::ranges::find(sites, loop.id(), [](const Site& site) { return id_of(site.stmt); });
}

/// A later piece of a partitioned loop: a copy with names and private buffers of its own.
Stmt copy_for_piece(Step& step, const For& loop) {
  Stmt body = rewrite(loop.body, [&](const Stmt& stmt) -> Stmt {
    const auto* block = stmt.as<Block>();
    if (block == nullptr || !drives_reduction(*block, loop.var)) return stmt;
    Block continued = *block;
    continued.init = {};
    return continued;
  });
  const Site allocated = allocated_site(step.state(), loop);
  for (const Alloc* alloc : find_all<Alloc>(allocated.stmt)) {
    const Buffer& old = alloc->buffer;
    const Buffer own = clone(old, step.new_buffer(old.name(), old.dtype(), {}).name());
    if (step.state().has_holes(old)) step.note_holes(own);
    body = replace_buffer(body, old, own);
  }
  return step.adopt(fresh_copy(body));
}

LoopRef wrap_in_unit_loop(Step& step, const Site& site) {
  const Expr var = step.new_loop_var("u");
  return step.commit_loops(replace(step.body(), site.stmt, loop_nest({{var, 1}}, site.stmt)), {var})[0];
}

}  // namespace

std::vector<LoopRef> Schedule::split(LoopRef loop, const std::vector<std::optional<int64_t>>& factors,
                                     Tail tail) {
  Step step(state_, "split", "split");
  const Site site = step.take(loop);
  const auto factor_text = [](const auto& factor) { return factor ? std::to_string(*factor) : "None"; };
  step.take_text(fmt::format("[{}]", fmt::join(map(factors, factor_text), ", ")));
  if (tail != Tail::Guard) step.take_text(std::string(name_of(tail)));
  step.require_serial(site);

  const For& old = site.loop();
  std::vector<Axis> parts;
  for (const Expr& extent : split_extents(step, old.count, factors)) {
    parts.push_back({step.new_loop_var(fmt::format("{}_{}", name_of(old.var), parts.size())), extent});
  }
  const Shape strides = extents_of(parts);
  if (tail == Tail::Fit) {
    if (factors.size() != 2 || factors[0])
      step.refuse("fitted tiles take only an inner factor", "write [None, 16]");
    parts[1].extent = simplify(max(min(old.count, parts[1].extent), 1));
  }
  const bool is_exact = can_prove_equal(element_count(strides), old.count);
  const bool shifts = tail == Tail::Shift && !is_exact;
  const Expr index =
      shifts ? shifted_index(step, old, parts) : Linear::of(linearize(vars_of(parts), strides)).expr();
  Stmt nest = with_predicate(rebind(old.body, {{old.var, index}}),
                             is_exact || shifts ? Expr(true) : index < old.count);
  for (size_t i = parts.size(); i-- > 0;) {
    const bool peels = old.peel || (tail == Tail::Peel && i + 1 < parts.size());
    nest = For{.var = parts[i].var, .start = 0, .count = parts[i].extent, .body = nest, .peel = peels};
  }
  return step.commit_loops(replace(step.body(), site.stmt, nest), vars_of(parts));
}

LoopRef Schedule::fuse(const std::vector<LoopRef>& loops) {
  Step step(state_, "fuse", "fuse");
  const std::vector<Site> sites = step.take(loops);
  const std::vector<const For*> nest = perfect_nest(step, sites);
  if (map(nest, [](const For* loop) { return ref_of(*loop); }) != loops) {
    step.refuse("the loops are not adjacent and in order, outermost first", "reorder them first");
  }
  for (const Site& site : sites) step.require_serial(site);
  for (const Site& inner : blocks_in(sites[0].stmt)) {
    const auto drives = [&](auto kind) {
      return std::ranges::any_of(nest, [&](const For* loop) { return kind(inner.block(), loop->var); });
    };
    if (drives(drives_spatial) && drives(drives_reduction)) {
      step.refuse(fmt::format("they drive both spatial and reduction iterators of {}", inner.description()),
                  "fuse spatial loops with spatial loops, and reduction loops with reduction loops");
    }
  }
  const Shape extents = map(nest, &For::count);
  const Expr var = step.new_loop_var(name_of(nest[0]->var) + "_f");
  const For fused{.var = var,
                  .start = 0,
                  .count = simplify(element_count(extents)),
                  .body = rebind(nest.back()->body, pair_up(map(nest, &For::var), delinearize(var, extents))),
                  .peel = std::ranges::any_of(nest, &For::peel)};
  return step.commit_loops(replace(step.body(), sites[0].stmt, fused), {var})[0];
}

// Legal if no loop that moves carries anything but the steps of a reduction. A lone definition reads
// nothing that it writes, so its loops take any order.
void Schedule::reorder(const std::vector<LoopRef>& loops) {
  Step step(state_, "reorder", "reorder");
  const std::vector<Site> sites = step.take(loops);
  const std::vector<const For*> nest = perfect_nest(step, sites);
  const std::vector<Site> blocks = blocks_in(nest.back()->body);
  const Stmt& core = blocks[0].block().body;
  if (blocks.size() > 1 || (core.as<Store>() == nullptr && core.as<Reduce>() == nullptr)) {
    for (const For* loop : nest) {
      const Site allocated = allocated_site(step.state(), *loop);
      Analyzer analyzer = allocated.context();
      if (const auto carried = find_carried_buffer(allocated.loop(), Steps::Commute, analyzer)) {
        step.require(carried_objection(allocated.loop(), *carried,
                                       fmt::format("loop '{}'", name_of(loop->var)), "reorder"));
      }
    }
  }
  Stmt result = nest.back()->body;
  size_t unplaced = sites.size();
  for (size_t i = nest.size(); i-- > 0;) {
    result = with_body(contains(loops, ref_of(*nest[i])) ? sites[--unplaced].loop() : *nest[i], result);
  }
  step.commit(edit_at(step.body(), nest[0]->id(), [&](const Stmt&) { return result; }));
}

// Legal if what the loops pass to one another stays within an iteration.
LoopRef Schedule::merge(const std::vector<LoopRef>& loops) {
  Step step(state_, "merge", "merge");
  const std::vector<Site> sites = step.take(loops);
  const Site& first = sites[0];
  step.require_outermost(first);
  const std::vector<int64_t> siblings =
      map(statements_of(first.ancestors.empty() ? step.body() : first.loops().back()->body), id_of);
  if (sites.size() < 2 || std::ranges::search(siblings, loops, {}, {}, &LoopRef::id).empty()) {
    step.refuse("it takes two loops or more that stand side by side, in order",
                "use compute_at or reverse_compute_at to bring blocks together");
  }
  For merged{
      .var = step.new_loop_var(name_of(first.loop().var) + "_m"), .start = 0, .count = first.loop().count};
  std::vector<Buffer> written;
  std::vector<Buffer> passed;
  for (const Site& site : sites) {
    const For& loop = site.loop();
    step.require_serial(site);
    if (!can_prove_equal(loop.count, merged.count)) {
      step.refuse(fmt::format("the extents {} and {} differ", kiln::to_string(merged.count),
                              kiln::to_string(loop.count)),
                  "split or partition the loops to one extent");
    }
    for (const Access& access : accesses_of(loop.body)) {
      if (contains(written, access.buffer)) append_unique(passed, access.buffer);
    }
    append(written, buffers_written(loop.body));
    merged.body = sequence({merged.body, substitute(loop.body, {{loop.var, merged.var}})});
    merged.peel |= loop.peel;
  }
  for (const Site& inner : blocks_in(merged.body)) {
    if (!drives_reduction(inner.block(), merged.var) || !overlaps(writes_of(inner.block()), passed)) continue;
    step.refuse(fmt::format("an iteration holds only partial results of {}", inner.description()),
                "merge loops outside every reduction loop");
  }
  for (const Buffer& buffer : passed) {
    Analyzer analyzer = first.context();
    if (iterations_are_disjoint(merged, accesses_of(merged.body, buffer), analyzer)) continue;
    step.refuse(fmt::format("an iteration would use elements of '{}' that another one writes", buffer.name()),
                "use compute_at, which computes all that a consumer needs");
  }
  Stmt body = replace(step.body(), first.stmt, merged);
  for (size_t i = 1; i < sites.size(); ++i) body = replace(body, sites[i].stmt, {});
  return step.commit_loops(body, {merged.var})[0];
}

std::vector<LoopRef> Schedule::partition(LoopRef loop, const std::vector<int64_t>& cuts) {
  Step step(state_, "partition", "partition");
  const Site site = step.take(loop);
  step.take_text(fmt::format("[{}]", fmt::join(cuts, ", ")));
  step.require_serial(site);
  const For& old = site.loop();
  const bool rises =
      !cuts.empty() && cuts[0] > 0 && std::ranges::adjacent_find(cuts, std::greater_equal()) == cuts.end();
  if (!rises || !can_prove(Expr(cuts.back()) < old.count)) {
    step.refuse(
        fmt::format("the cuts must rise, and lie strictly between 0 and {}", kiln::to_string(old.count)),
        "for a symbolic extent, split with the tail policy 'peel'");
  }
  std::vector<Stmt> pieces;
  std::vector<Expr> vars;
  for (size_t i = 0; i <= cuts.size(); ++i) {
    const Expr begin = i == 0 ? 0 : cuts[i - 1];
    const Expr end = i == cuts.size() ? old.count : cuts[i];
    const Expr& var = vars.emplace_back(step.new_loop_var(fmt::format("{}_p{}", name_of(old.var), i)));
    const Stmt body = rebind(i == 0 ? old.body : copy_for_piece(step, old), {{old.var, var + begin}});
    pieces.emplace_back(
        For{.var = var, .start = 0, .count = simplify(end - begin), .body = body, .peel = old.peel});
  }
  return step.commit_loops(replace(step.body(), site.stmt, sequence(pieces)), vars);
}

LoopRef Schedule::add_unit_loop(LoopRef loop) {
  Step step(state_, "add_unit_loop", "add a loop around");
  return wrap_in_unit_loop(step, step.take(loop));
}

LoopRef Schedule::add_unit_loop(BlockRef block) {
  Step step(state_, "add_unit_loop", "add a loop around");
  return wrap_in_unit_loop(step, step.take(block));
}

}  // namespace kiln
