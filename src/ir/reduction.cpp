#include "ir/reduction.h"

#include "ir/traverse.h"
#include "support/containers.h"

namespace kiln {
namespace {

bool drives(const Block& block, const Expr& var, bool reduction) {
  for (size_t i = 0; i < block.iterators.size(); ++i) {
    if (block.iterators[i].is_reduction == reduction && uses(block.bindings[i], var)) return true;
  }
  return false;
}

class InitSeparator {
 public:
  Stmt run(const Stmt& stmt) {
    if (const auto* block = stmt.as<Block>()) return separate(*block);
    const auto* loop = stmt.as<For>();
    if (loop == nullptr) return map_children(stmt, [&](const Stmt& child) { return run(child); });
    loops_.push_back(loop);
    before_.emplace_back();
    const Stmt rest = map_children(stmt, [&](const Stmt& child) { return run(child); });
    const Stmt inits = before_.back();
    loops_.pop_back();
    before_.pop_back();
    return sequence({inits, rest});
  }

 private:
  Stmt separate(const Block& block) {
    Block update = block;
    update.init = {};
    update.body = separate_inits(block.body);
    if (block.init.empty()) return update;
    const auto outermost =
        std::ranges::find_if(loops_, [&](const For* loop) { return drives_reduction(block, loop->var); });
    const Stmt init = init_nest(block, {outermost, loops_.end()});
    if (outermost == loops_.end()) return sequence({init, update});
    Stmt& place = before_[outermost - loops_.begin()];
    place = sequence({place, init});
    return update;
  }

  std::vector<const For*> loops_;
  /// For each of the loops, the inits that go before it.
  std::vector<Stmt> before_;
};

}  // namespace

Stmt identity_stores(const Reducer& reducer, const std::vector<Buffer>& buffers, const Indices& indices) {
  std::vector<Stmt> stores;
  for (size_t i = 0; i < buffers.size(); ++i) {
    stores.emplace_back(Store{buffers[i], indices, reducer.identity[i]});
  }
  return sequence(stores);
}

bool drives_reduction(const Block& block, const Expr& var) { return drives(block, var, true); }
bool drives_spatial(const Block& block, const Expr& var) { return drives(block, var, false); }

Stmt init_nest(const Block& block, std::span<const For* const> loops) {
  Block init{.id = next_id(), .name = block.name + "_init", .body = block.init};
  for (size_t i = 0; i < block.iterators.size(); ++i) {
    if (block.iterators[i].is_reduction) continue;
    init.iterators.push_back(block.iterators[i]);
    init.bindings.push_back(block.bindings[i]);
  }
  const auto reduces = [&](const For* loop) { return drives_reduction(block, loop->var); };
  const std::vector<Expr> dropped = map(filter(loops, reduces), &For::var);
  init.predicate =
      all_of(filter(conjuncts(block.predicate), [&](const Expr& c) { return !uses_any(c, dropped); }));

  Stmt nest = init;
  for (size_t i = loops.size(); i-- > 0;) {
    if (!reduces(loops[i])) nest = with_body(*loops[i], nest);
  }
  return fresh_copy(nest);
}

Stmt separate_inits(const Stmt& stmt) { return InitSeparator().run(stmt); }

}  // namespace kiln
