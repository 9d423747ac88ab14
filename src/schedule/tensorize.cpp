// Primitives that treat a loop nest as one operation on tiles.
#include <numeric>

#include "arith/simplify.h"
#include "ir/intrinsic.h"
#include "ir/printer.h"
#include "ir/reduction.h"
#include "schedule/step.h"
#include "support/containers.h"
#include "support/error.h"

namespace kiln {
namespace {

/// Loops that each hold only the next, and the block in the last.
struct Nest {
  std::vector<const For*> loops;
  const Block* block = nullptr;

  explicit Nest(const Stmt& stmt) {
    const Stmt* core = &stmt;
    for (; core->as<For>() != nullptr; core = &core->as<For>()->body) loops.push_back(core->as<For>());
    block = core->as<Block>();
  }
};

/// The nest as a block whose iterators choose the tile.
Block tile_block(Step& step, const Site& site) {
  step.require_outermost(site);
  const Nest nest(site.stmt);
  if (nest.block == nullptr) {
    step.refuse("it is not a perfect nest around one block", "choose a loop further in");
  }
  const std::vector<Expr> inner_vars = map(nest.loops, &For::var);
  const std::vector<Expr> outer_vars = map(site.loops(), &For::var);
  Block outer{.id = next_id(), .name = nest.block->name + "_tile"};
  Block inner = *nest.block;

  inner.predicate = true;
  for (const Expr& guard : conjuncts(nest.block->predicate)) {
    if (uses_any(guard, inner_vars) && uses_any(guard, outer_vars)) {
      step.refuse("the last tile is partial",
                  "pad the block with pad_einsum, or split with a factor that divides the extent");
    }
    Expr& side = uses_any(guard, inner_vars) ? inner.predicate : outer.predicate;
    side = side & guard;
  }
  Analyzer analyzer = site.context();
  analyzer.assume(outer.predicate);
  for (size_t i = 0; i < inner.iterators.size(); ++i) {
    const Iterator& iterator = inner.iterators[i];
    const Linear binding = Linear::of(inner.bindings[i]);
    const Linear origin = binding.select([&](const Term& term) { return uses_any(term.atom, outer_vars); });
    if (origin.is_zero()) continue;
    int64_t stride = 0;
    for (const Term& term : origin.terms()) stride = std::gcd(stride, term.coefficient);
    const Linear rest = binding - origin;
    const Expr tile = origin.split_by(stride).first.expr();
    const Expr tiles = simplify(ceil_div(iterator.extent - std::min<int64_t>(rest.constant(), 0), stride));
    if (uses_any(tile, inner_vars) || !analyzer.can_prove((tile >= 0) & (tile < tiles))) {
      step.refuse(fmt::format("its loops do not cut '{}' into tiles", name_of(iterator.var)),
                  "split the loops, and do not fuse across the tile");
    }
    outer.iterators.push_back({make_var(name_of(iterator.var) + "_o"), tiles, iterator.is_reduction});
    outer.bindings.push_back(tile);
    inner.bindings[i] = (Linear::of(outer.iterators.back().var) * stride + rest).expr();
  }

  outer = *step.adopt(outer).as<Block>();
  if (!inner.init.empty()) outer.init = step.adopt(init_nest(inner, nest.loops));
  inner.init = {};
  outer.body = edit_at(site.stmt, inner.id, [&](const Stmt&) { return inner; });
  return outer;
}

/// Matches a block in a nest against an intrinsic's description, and finds the origin of each tile.
class Matcher {
 public:
  Matcher(const Step& step, const Intrinsic& intrinsic) : step_(step), intrinsic_(intrinsic) {}

  std::vector<Expr> origins(const Stmt& body) {
    const Nest own(body);
    const Nest model(intrinsic_.description.body);
    if (own.block == nullptr || !is_true(own.block->predicate)) {
      mismatch("it is not a full nest around one block");
    }
    const auto real_loops = [&](const Nest& nest) {
      for (const For* loop : nest.loops) {
        if (is_int(loop->count, 1)) loop_values_.emplace(loop->var, 0);
      }
      return filter(nest.loops, [](const For* loop) { return !is_int(loop->count, 1); });
    };
    const std::vector<const For*> loops = real_loops(own);
    const std::vector<const For*> wanted = real_loops(model);
    if (!equal(map(loops, &For::count), map(wanted, &For::count))) {
      mismatch(fmt::format("its loops are {}, not {}", to_string(map(loops, &For::count)),
                           to_string(map(wanted, &For::count))));
    }
    loop_vars_ = map(loops, &For::var);
    loop_values_.merge(pair_up(map(wanted, &For::var), loop_vars_));
    const auto resolved = [&](const Block& block) {
      return substitute(substitute(block.body, bindings_of(block)), loop_values_);
    };
    match(resolved(*own.block), resolved(*model.block));
    return map(intrinsic_.description.parameters(), [&](const Buffer& parameter) {
      if (!origins_.contains(parameter)) mismatch(fmt::format("nothing stands for '{}'", parameter.name()));
      return origins_.at(parameter);
    });
  }

 private:
  [[noreturn]] void mismatch(const std::string& difference) const {
    step_.refuse(fmt::format("it does not match '{}': {}", intrinsic_.name, difference),
                 "split and reorder until the innermost loops are those of the description");
  }

  void match(const Stmt& own, const Stmt& model) {
    if (own.as<Store>() != nullptr && model.as<Store>() != nullptr) {
      match(load(own.as<Store>()->buffer, own.as<Store>()->indices),
            load(model.as<Store>()->buffer, model.as<Store>()->indices));
      return match(own.as<Store>()->value, model.as<Store>()->value);
    }
    const auto* step = own.as<Reduce>();
    const auto* wanted = model.as<Reduce>();
    if (step == nullptr || wanted == nullptr || !step->reducer->simple_op() ||
        step->reducer->name() != wanted->reducer->name()) {
      mismatch("it is another kind of store or reduction");
    }
    match(load(step->buffers[0], step->indices), load(wanted->buffers[0], wanted->indices));
    match(step->values[0], wanted->values[0]);
  }

  void match(const Expr& own, const Expr& model) {
    const bool is_alike = own->op == model->op && own->type == model->type;
    if (!is_alike || (own->op != Op::Load && own->operands.empty() && !equal(own, model))) {
      mismatch(fmt::format("it has {} in place of {}", to_string(own), to_string(model)));
    }
    if (own->op == Op::Load) return match_tile(own, model);
    for (size_t i = 0; i < own->operands.size(); ++i) match(own->operands[i], model->operands[i]);
  }

  void match_tile(const Expr& own, const Expr& model) {
    Indices origin = own->operands;
    const size_t rank = model->operands.size();
    if (origin.size() < rank) mismatch(fmt::format("'{}' has too few dimensions", own->buffer().name()));
    for (size_t i = 0; i < rank; ++i) {
      origin[origin.size() - rank + i] = own->operands[origin.size() - rank + i] - model->operands[i];
    }
    const Expr found = load(own->buffer(), map(origin, simplify));
    const Expr& agreed = origins_.try_emplace(model->buffer(), found).first->second;
    if (uses_any(found, loop_vars_) || !equal(found, agreed) ||
        std::ranges::any_of(found->operands, std::not_fn(is_index))) {
      mismatch(fmt::format("{} does not move as {} does", to_string(own), to_string(model)));
    }
  }

  const Step& step_;
  const Intrinsic& intrinsic_;
  std::vector<Expr> loop_vars_;
  Substitution loop_values_;
  BufferMap<Expr> origins_;
};

BlockRef put_intrinsic(Step& step, const Site& site, Block tile, std::string_view name) {
  step.take_text(quote_name(name));
  std::shared_ptr<const Intrinsic> intrinsic;
  try {
    intrinsic = find_intrinsic(name);
  } catch (const Error& error) {
    step.refuse(error.what(), "register it first");
  }
  tile.body = Evaluate{call(intrinsic, Matcher(step, *intrinsic).origins(tile.body))};
  return step.commit_block(replace(step.body(), site.stmt, tile), tile);
}

}  // namespace

BlockRef Schedule::blockize(LoopRef loop) {
  Step step(state_, "blockize", "blockize");
  const Site site = step.take(loop);
  const Stmt tile = tile_block(step, site);
  return step.commit_block(replace(step.body(), site.stmt, tile), tile);
}

BlockRef Schedule::tensorize(LoopRef loop, std::string_view intrinsic) {
  Step step(state_, "tensorize", "tensorize");
  const Site site = step.take(loop);
  return put_intrinsic(step, site, tile_block(step, site), intrinsic);
}

BlockRef Schedule::tensorize(BlockRef block, std::string_view intrinsic) {
  Step step(state_, "tensorize", "tensorize");
  const Site site = step.take(block);
  return put_intrinsic(step, site, site.block(), intrinsic);
}

}  // namespace kiln
