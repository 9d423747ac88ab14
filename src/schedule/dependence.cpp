// Dependence analysis, with no solver but `solve`, which inverts an index map. Iterations are independent if
// an element tells which of them touched it. A write covers a read if the iteration that writes the element
// can be named. Whatever cannot be proved counts as a dependence.
#include "schedule/dependence.h"

#include "arith/inverse.h"
#include "ir/reduction.h"
#include "schedule/state.h"
#include "support/containers.h"

namespace kiln {
namespace {

/// Whether every use of the buffer in the loop is a step of a reduction that the loop drives.
bool only_accumulates(const For& loop, const Buffer& buffer) {
  return std::ranges::all_of(blocks_in(loop.body), [&](const Site& site) {
    const std::vector<Access> accesses = accesses_of(site.block().body, buffer);
    const auto is_step = [](const Access& access) { return access.kind == Access::Kind::ReductionStep; };
    return accesses.empty() ||
           (drives_reduction(site.block(), loop.var) && std::ranges::all_of(accesses, is_step));
  });
}

}  // namespace

// The iterations are disjoint if the element tells which iteration touched it, by the same formula
// for every access.
bool iterations_are_disjoint(const For& loop, const std::vector<Access>& accesses, Analyzer& analyzer) {
  const auto leader = std::ranges::find_if(accesses, &Access::writes);
  if (leader == accesses.end()) return true;
  const Analyzer::Scope in_loop(analyzer);
  analyzer.bind(loop);

  const Indices element = map(leader->indices, [](const Expr&) { return make_var("element"); });
  Substitution solution;
  {
    const Analyzer::Scope scope(analyzer);
    leader->enter(analyzer);
    solution = solve(leader->indices, element, concatenated({loop.var}, leader->swept_vars()), analyzer);
  }
  if (!solution.contains(loop.var)) return false;
  return std::ranges::all_of(accesses, [&](const Access& access) {
    const bool is_like_leader = equal(access.indices, leader->indices) &&
                                equal(access.conditions, leader->conditions) &&
                                equal(access.swept_vars(), leader->swept_vars());
    if (is_like_leader || access.kind == Access::Kind::Prefetch) return true;
    const Analyzer::Scope scope(analyzer);
    access.enter(analyzer);
    return analyzer.can_prove(substitute(solution.at(loop.var), pair_up(element, access.indices)) ==
                              loop.var);
  });
}

std::optional<Buffer> find_carried_buffer(const For& loop, Steps steps, Analyzer& analyzer) {
  if (is_int(loop.count, 0)) return std::nullopt;
  const std::vector<Access> accesses = accesses_of(loop.body);
  std::vector<Buffer> settled = buffers_allocated(loop.body);
  for (const Access& write : accesses) {
    const bool never_runs =
        std::ranges::any_of(write.sweeps, [](const Sweep& sweep) { return is_int(sweep.count, 0); });
    if (!write.writes() || never_runs || contains(settled, write.buffer)) continue;
    settled.push_back(write.buffer);
    if (steps == Steps::Commute && only_accumulates(loop, write.buffer)) continue;
    const auto own = filter(accesses, [&](const Access& access) { return access.buffer == write.buffer; });
    if (!iterations_are_disjoint(loop, own, analyzer)) return write.buffer;
  }
  return std::nullopt;
}

// By witness: solve for the iteration that would write the element, and prove that it does.
bool covers(const Access& write, const Access& read, Analyzer& analyzer) {
  const auto is_vector = [](const Expr& expr) { return expr->type.lanes > 1; };
  const auto parts = concatenated(concatenated(write.indices, write.conditions), read.indices);
  if (std::ranges::any_of(parts, is_vector)) return false;

  Access writer = write;
  if (write.kind == Access::Kind::ReductionStep) {
    // An element is finished even by a reduction with no steps, so its reduction loops do not count.
    const auto reduces = [&](const Expr& var) { return !uses(write.indices, var); };
    const std::vector<Expr> reducing = filter(write.swept_vars(), reduces);
    std::erase_if(writer.sweeps, [&](const Sweep& sweep) { return reduces(sweep.var); });
    writer.conditions =
        filter(conjuncts(all_of(write.conditions)), [&](const Expr& c) { return !uses_any(c, reducing); });
  }
  Substitution witness;
  {
    const Analyzer::Scope scope(analyzer);
    writer.enter(analyzer);
    witness = solve(writer.indices, read.indices, writer.swept_vars(), analyzer);
  }
  std::vector<Expr> claims = writer.conditions;
  for (const auto& [var, start, count] : writer.sweeps) {
    witness.try_emplace(var, start);
    claims.push_back((var >= start) & (var < start + count));
  }
  claims = substitute(claims, witness);
  const Indices written = substitute(writer.indices, witness);
  for (size_t i = 0; i < written.size(); ++i) claims.push_back(written[i] == read.indices[i]);

  const Analyzer::Scope scope(analyzer);
  read.enter(analyzer);
  for (size_t i = 0; i < written.size(); ++i) {
    analyzer.assume((read.indices[i] >= 0) & (read.indices[i] < read.buffer.shape()[i]));
  }
  return analyzer.can_prove(all_of(claims));
}

}  // namespace kiln
