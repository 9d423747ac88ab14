// fill-tiles takes the guard out of a register tile over a symbolic number of rows. The last such tile lacks
// some rows, and only a run knows how many. Its idle rows repeat the last real one instead, into registers
// that nothing reads. Then one body with no branch serves every tile.
//
//   unrolled for r in range(6):                  let last = n - first - 1
//     if first + r < n:                     =>   unrolled for r in range(6):
//       sums[r] += x[first + r, k] * w[k]          sums[r] += x[first + min(r, last), k] * w[k]
#include "arith/access.h"
#include "lower/guards.h"
#include "lower/passes.h"
#include "support/containers.h"

namespace kiln {
namespace {

/// An unrolled loop whose iterations after `last` do nothing.
struct ShortLoop {
  const For* loop;
  Expr guard;
  Expr last;

  static std::optional<ShortLoop> match(const For* loop) {
    if (loop == nullptr || loop->kind != LoopKind::Unrolled || !is_int(loop->start, 0)) return std::nullopt;
    for (const Expr& guard : Guarded(loop->body).conditions) {
      const auto slack = slack_of(guard);
      if (!slack || slack->coefficient(loop->var) != -1) continue;
      const Expr last = (*slack + Linear::of(loop->var)).expr();
      if (!uses(last, loop->var) && std::ranges::any_of(variables_of(last), is_dim))
        return ShortLoop{loop, guard, last};
    }
    return std::nullopt;
  }

  Stmt body() const { return Guarded(loop->body).without({guard}); }
};

/// The statements from a tile's allocation on, and their short loops, which all end at one row.
class Tiles {
 public:
  explicit Tiles(Stmt statements) : statements_(std::move(statements)) {
    for (const For* loop : find_all<For>(statements_)) {
      if (const auto found = ShortLoop::match(loop)) loops_.push_back(*found);
    }
    if (loops_.empty()) return;
    const std::vector<Expr> inner =
        concatenated(map(find_all<For>(statements_), &For::var), map(find_all<Let>(statements_), &Let::var));
    const auto ends_alike = [&](const ShortLoop& own) { return equal(own.last, loops_[0].last); };
    if (uses_any(loops_[0].last, inner) || !std::ranges::all_of(loops_, ends_alike)) return;
    tiles_ = filter(buffers_allocated(statements_), [&](const Buffer& own) { return has_rows(own); });
  }

  /// A tile must be filled by every loop that writes it, or idle rows would be read unwritten.
  bool can_fill(const Buffer& first) const {
    return contains(tiles_, first) && std::ranges::all_of(loops_, [&](const ShortLoop& own) {
             return !overlaps(buffers_written(*own.loop), tiles_) || is_fillable(own);
           });
  }

  Stmt filled() const {
    const Expr last = make_var("last");
    const Stmt rest = rewrite(statements_, [&](const Stmt& stmt) {
      const auto own = ShortLoop::match(stmt.as<For>());
      if (!own) return stmt;
      const Expr& row = own->loop->var;
      if (!is_fillable(*own)) return with_body(*own->loop, guarded(row <= last, own->body()));
      const Expr own_row = make_var("row");
      const Stmt body = map_elements(own->body(), [&](Element element) {
        if (contains(tiles_, element.buffer)) element.indices = substitute(element.indices, {{row, own_row}});
        return element;
      });
      return guarded(last >= 0,
                     with_body(*own->loop, substitute(body, {{row, min(row, last)}, {own_row, row}})));
    });
    std::vector<Stmt> parts = statements_of(rest);
    parts.insert(parts.begin() + 1, Let{last, loops_[0].last});
    return sequence(parts);
  }

 private:
  /// Whether each access is in a short loop, to the row that has the iteration's number. No real iteration
  /// then touches what an idle one would write.
  bool has_rows(const Buffer& buffer) const {
    if (buffer->scope != Scope::Local || buffer.rank() != 1) return false;
    std::optional<int64_t> common_length;
    return std::ranges::all_of(accesses_of(statements_, buffer), [&](const Access& access) {
      const auto around =
          filter(loops_, [&](const ShortLoop& own) { return uses(access.swept_vars(), own.loop->var); });
      if (around.size() != 1 || !is_index(access.indices[0])) return false;
      const Expr& row = around[0].loop->var;
      Analyzer analyzer;
      for (const Sweep& sweep : access.sweeps) analyzer.bind(sweep.var, sweep.start, sweep.count);
      const int64_t length = Linear::of(access.indices[0]).coefficient(row);
      const Expr within = (Linear::of(access.indices[0]) - Term{row, length}).expr();
      if (!common_length) common_length = length;
      return common_length == length && !uses(within, row) &&
             analyzer.can_prove((within >= 0) & (within < length) & (access.indices[0] < buffer.shape()[0]));
    });
  }

  /// Rows that load vectors, as those of a window do, share them with their neighbours, and must stay in
  /// step.
  bool is_fillable(const ShortLoop& own) const {
    const auto is_vector = [](const For* inner) { return inner->kind == LoopKind::Vector; };
    const std::vector<Expr> lanes = map(filter(find_all<For>(own.loop->body), is_vector), &For::var);
    return std::ranges::all_of(accesses_of(own.loop->body), [&](const Access& access) {
      if (contains(tiles_, access.buffer)) return true;
      return !access.writes() && !(uses(access.indices, own.loop->var) && uses_any(access.indices[0], lanes));
    });
  }

  Stmt statements_;
  std::vector<ShortLoop> loops_;
  std::vector<Buffer> tiles_;
};

Stmt fill(const Stmt& stmt) {
  std::vector<Stmt> parts = statements_of(stmt);
  for (auto part = parts.begin(); part != parts.end(); ++part) {
    const auto* alloc = part->as<Alloc>();
    if (alloc == nullptr || alloc->buffer->scope != Scope::Local) continue;
    const Tiles tiles(sequence({part, parts.end()}));
    if (!tiles.can_fill(alloc->buffer)) continue;
    parts.erase(part, parts.end());
    return sequence(concatenated(parts, {tiles.filled()}));
  }
  return map_children(stmt, fill);
}

}  // namespace

Function fill_tiles(const Function& function) {
  if (dims_of(function).empty() || !find_all<Block>(function.body).empty()) return function;
  return function.with_body(fill(function.body));
}

}  // namespace kiln
