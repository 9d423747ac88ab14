#include "targets/cpu/tile_products.h"

#include <map>
#include "arith/access.h"
#include "lower/emulate_types.h"
#include "support/containers.h"

namespace kiln::cpu {
namespace {

/// A perfect nest of serial loops, apart from any lets, and the one store inside it.
struct Nest {
  std::vector<const For*> loops;
  const Store* store = nullptr;

  explicit Nest(Stmt stmt) {
    for (const For* loop = stmt.as<For>(); loop != nullptr && loop->kind == LoopKind::Serial;
         loop = stmt.as<For>()) {
      loops.push_back(loop);
      const auto work =
          filter(statements_of(loop->body), [](const Stmt& part) { return part.as<Let>() == nullptr; });
      if (work.size() != 1) return;
      stmt = work[0];
    }
    store = stmt.as<Store>();
  }
};

/// The loops of a nest that adds `left * right` to `total`, by the parts that they would play in a tile
/// product.
struct ProductNest {
  std::vector<const For*> loops;
  Expr total;
  Expr left;
  Expr right;

  const For* lines() const { return loops.size() > 4 ? loops[0] : nullptr; }
  const For& rows() const { return *loops.end()[-4]; }
  const For& steps() const { return *loops.end()[-3]; }
  const For& columns() const { return *loops.end()[-2]; }
  const For& group() const { return *loops.end()[-1]; }
};

Expr stride_of(const Expr& load, const For& loop) {
  return stride_along(Linear::of(load->operands[0]), loop.var).value().expr();
}

/// The load, if the factor is one of that type, widened.
Expr narrow_load(const Expr& factor, DType narrow, DType wide) {
  const std::vector<Expr> loads = loads_of(factor);
  const bool is_match = loads.size() == 1 && size_of(loads[0].dtype()) == size_of(narrow) &&
                        equal(factor, with_types_emulated(cast(wide, bitcast(narrow, loads[0]))));
  return is_match ? loads[0] : Expr();
}

class TileProductFinder {
 public:
  explicit TileProductFinder(const TargetInfo& target) : target_(target) {}

  std::vector<TileProduct> run(const Stmt& body) && {
    search(body);
    return std::move(found_);
  }

 private:
  /// The expression with each let replaced by its value.
  Expr spelt_out(const Expr& expr) const { return substitute(expr, names_); }

  void search(const Stmt& stmt) {
    if (const auto* let = stmt.as<Let>();
        let != nullptr && let->value.defined() && !let->value->reads_memory) {
      names_.emplace(let->var, spelt_out(let->value));
    }
    const size_t before = found_.size();
    map_children(stmt, analyzer_, [&](const Stmt& child) {
      search(child);
      return child;
    });
    if (stmt.as<Sequence>() != nullptr) {
      for (size_t i = before; i < found_.size(); ++i) find_zeroing(statements_of(stmt), found_[i]);
    }
    if (stmt.as<For>() == nullptr) return;
    if (auto product = match(Nest(stmt))) {
      found_.resize(before);
      nests_.emplace(product->nest, Nest(stmt));
      found_.push_back(*std::move(product));
    } else if (found_.size() == before + 1) {
      hold_through(stmt, found_.back());
    }
  }

  static bool is_holder(const Stmt& stmt, const TileProduct& product) {
    return stmt.as<For>() != nullptr && stmt.as<For>()->id() == product.holder;
  }

  /// The elements that a nest stores to, in a form that can be compared with another nest's: the bounds of
  /// the loops that move the address, and the address in terms of shared counters.
  std::vector<Expr> elements_of(const Nest& nest) {
    Expr address = spelt_out(nest.store->indices[0]);
    std::vector<Expr> terms;
    for (const For* loop : nest.loops) {
      if (!uses(address, loop->var)) continue;
      address = substitute(address, {{loop->var, counters_.at(terms.size() / 2)}});
      append(terms, std::array{spelt_out(loop->start), spelt_out(loop->count)});
    }
    return analyzer_.simplify(concatenated(terms, {address}));
  }

  /// Notes the nest just before the holder if all that it does is to set the same sums to zero. The registers
  /// can then be cleared instead of loaded.
  void find_zeroing(std::vector<Stmt> parts, TileProduct& product) {
    std::erase_if(parts,
                  [](const Stmt& part) { return part.as<Let>() != nullptr && buffers_read(part).empty(); });
    const auto holder =
        std::ranges::find_if(parts, [&](const Stmt& part) { return is_holder(part, product); });
    if (holder == parts.begin() || holder == parts.end()) return;
    const Nest zeros(*(holder - 1));
    const Store* const store = zeros.store;
    if (store == nullptr || zeros.loops.empty() || zeros.loops.size() > counters_.size() ||
        store->mask.defined() || store->buffer != product.sums[0].buffer || !is_const(store->value) ||
        store->value->value().bits != 0) {
      return;
    }
    const auto has_iterations = [&](const For* loop) { return loop->count.as_int() > 0; };
    const auto moves = [&](const For* loop) { return uses(spelt_out(store->indices[0]), loop->var); };
    const auto is_steps = [&](const For* loop) {
      return !uses(spelt_out(nests_.at(product.nest).store->indices[0]), loop->var);
    };
    if (std::ranges::all_of(zeros.loops, moves) &&
        std::ranges::all_of(filter(find_all<For>(*holder), is_steps), has_iterations) &&
        equal(elements_of(zeros), elements_of(nests_.at(product.nest)))) {
      product.zeroing = zeros.loops[0]->id();
    }
  }

  /// Keeps the sums in their registers through one more loop, if that only gives them further steps.
  void hold_through(const Stmt& stmt, TileProduct& product) const {
    const For& loop = *stmt.as<For>();
    const Buffer& sums = product.sums[0].buffer;
    const auto is_idle = [&](const Stmt& part) {
      return buffers_written(part).empty() && !contains(buffers_read(part), sums);
    };
    const std::vector<Stmt> parts = filter(statements_of(loop.body), std::not_fn(is_idle));
    const Expr count = spelt_out(loop.count);
    std::vector<Expr> fixed = {product.has_work, product.height, product.width};
    append(fixed, map(product.sums, &TileProduct::Tile::origin));
    if (loop.kind != LoopKind::Serial || parts.size() != 1 || !is_holder(parts[0], product) ||
        uses(fixed, loop.var) || !find_all<Alloc>(loop.body).empty() || !is_known(count)) {
      return;
    }
    product.holder = loop.id();
    product.has_work = product.has_work & (count > 0);
  }

  /// Whether it follows from loops and dimensions alone, and so can be computed wherever those are defined.
  bool is_known(const Expr& index) const { return is_index(index) && analyzer_.is_tame(index); }

  std::optional<TileProduct> match(const Nest& nest) {
    if (nest.store == nullptr || nest.store->mask.defined() || nest.loops.size() < 4 ||
        nest.loops.size() > 5) {
      return std::nullopt;
    }
    const Expr value = spelt_out(nest.store->value);
    const Expr total = spelt_out(load(nest.store->buffer, nest.store->indices));
    const bool fuses = value->op == Op::Fma && equal(value->operands[2], total);
    const bool adds =
        value->op == Op::Add && equal(value->operands[0], total) && value->operands[1]->op == Op::Mul;
    if ((!fuses && !adds) || value->type.lanes > 1) return std::nullopt;
    const std::vector<Expr>& factors = (fuses ? value : value->operands[1])->operands;
    for (const DotInstruction& dot : target_.dot_instructions) {
      if (dot.rows == 1 || dot.sums != value.dtype()) continue;
      const Expr left = narrow_load(factors[0], dot.left, dot.sums);
      const Expr right = narrow_load(factors[1], dot.right, dot.sums);
      if (left.defined() && right.defined()) return cut_into_tiles({nest.loops, total, left, right});
    }
    return std::nullopt;
  }

  Expr count_of(const For& loop) const { return spelt_out(loop.count); }
  int64_t most_of(const For& loop) { return analyzer_.range(analyzer_.simplify(count_of(loop))).max; }

  /// Whether the loops are a box, over which each address moves by fixed strides.
  bool is_affine(const ProductNest& nest) const {
    const std::vector<Expr> vars = map(nest.loops, &For::var);
    const auto is_side = [&](const For* loop) {
      return is_int(loop->start, 0) && is_known(count_of(*loop)) && !uses_any(count_of(*loop), vars);
    };
    const auto has_strides = [&](const Expr& load) {
      const auto has_stride = [&](const Expr& var) {
        const auto stride = stride_along(Linear::of(load->operands[0]), var);
        return stride && !uses_any(stride->expr(), vars);
      };
      return is_known(load->operands[0]) && std::ranges::all_of(vars, has_stride);
    };
    return std::ranges::all_of(nest.loops, is_side) &&
           std::ranges::all_of(std::array{nest.total, nest.left, nest.right}, has_strides);
  }

  bool fits_registers(const ProductNest& nest) {
    const int64_t both = int64_t{kTilesAcross} * kTileSide;
    const bool rows_fit = nest.lines() == nullptr
                              ? most_of(nest.rows()) <= both
                              : most_of(nest.rows()) <= kTileSide && most_of(*nest.lines()) <= kTilesAcross;
    return rows_fit && most_of(nest.columns()) <= both && is_const(nest.steps().count) &&
           most_of(nest.steps()) <= kTileSide;
  }

  /// Whether the operands lie as the instruction reads them, and no two sums share their memory.
  bool lies_in_tiles(const ProductNest& nest) {
    const auto& [loops, total, left, right] = nest;
    const int64_t word = 4 / size_of(left.dtype());
    const auto moves = [](const Expr& load, const For& loop, int64_t by) {
      return is_int(stride_of(load, loop), by);
    };
    const auto keeps_rows_apart = [&](const For& loop, const Expr& span) {
      return moves(nest.right, loop, 0) && analyzer_.can_prove(stride_of(nest.total, loop) >= span);
    };
    return total->buffer() != left->buffer() && total->buffer() != right->buffer() &&
           is_int(nest.group().count, word) && moves(total, nest.group(), 0) &&
           moves(left, nest.group(), 1) && moves(right, nest.group(), 1) && moves(total, nest.columns(), 1) &&
           moves(left, nest.columns(), 0) && moves(right, nest.columns(), word) &&
           moves(total, nest.steps(), 0) && moves(left, nest.steps(), word) &&
           keeps_rows_apart(nest.rows(), count_of(nest.columns())) &&
           (nest.lines() == nullptr ||
            keeps_rows_apart(*nest.lines(), stride_of(total, nest.rows()) * count_of(nest.rows())));
  }

  /// A loop's iterations as one tile of up to `side`, or as two, of which the second ends where the loop
  /// does.
  struct Halves {
    Expr size;
    std::vector<Substitution> corners = {{}};
  };

  Halves halve(const For& loop, int64_t side) {
    if (most_of(loop) <= side) return {count_of(loop)};
    Halves halves{ceil_div(count_of(loop), kTilesAcross)};
    halves.corners.push_back({{loop.var, count_of(loop) - halves.size}});
    return halves;
  }

  std::optional<TileProduct> cut_into_tiles(const ProductNest& nest) {
    if (!is_affine(nest) || !fits_registers(nest) || !lies_in_tiles(nest)) return std::nullopt;
    Halves down = halve(nest.rows(), kTileSide);
    if (nest.lines() != nullptr) down.corners = halve(*nest.lines(), 1).corners;
    const Halves across = halve(nest.columns(), kTileSide);
    const Substitution first = pair_up(map(nest.loops, &For::var), map(nest.loops, &For::start));
    const auto tile = [&](const Expr& load, const For& rows, const Substitution& top,
                          const Substitution& side) {
      const Expr origin = substitute(substitute(substitute(load->operands[0], top), side), first);
      return TileProduct::Tile{load->buffer(), origin, stride_of(load, rows)};
    };
    TileProduct product{
        .nest = nest.loops[0]->id(),
        .holder = nest.loops[0]->id(),
        .has_work = all_of(map(nest.loops, [&](const For* loop) { return count_of(*loop) > 0; })),
        .height = down.size,
        .width = across.size,
        .depth = most_of(nest.steps())};
    for (const Substitution& side : across.corners)
      product.rights.push_back(tile(nest.right, nest.steps(), {}, side));
    for (const Substitution& top : down.corners) {
      product.lefts.push_back(tile(nest.left, nest.rows(), top, {}));
      for (const Substitution& side : across.corners)
        product.sums.push_back(tile(nest.total, nest.rows(), top, side));
    }
    return product;
  }

  const TargetInfo& target_;
  Analyzer analyzer_;
  Substitution names_;
  std::vector<TileProduct> found_;
  std::map<int64_t, Nest> nests_;
  const std::array<Expr, 3> counters_ = {make_var("line"), make_var("row"), make_var("column")};
};

}  // namespace

std::vector<TileProduct> find_tile_products(const Function& function, const TargetInfo& target) {
  const auto takes_tiles = [](const DotInstruction& dot) { return dot.rows > 1; };
  const auto is_narrow = [](const Buffer& input) { return size_of(input.dtype()) <= 2; };
  if (std::ranges::none_of(target.dot_instructions, takes_tiles) ||
      std::ranges::none_of(buffers_read(function.body), is_narrow)) {
    return {};
  }
  return TileProductFinder(target).run(function.body);
}

}  // namespace kiln::cpu
