// The primitive that takes padding out of a block.
#include "arith/analyzer.h"
#include "schedule/step.h"
#include "support/containers.h"
#include "support/error.h"

namespace kiln {

BlockRef Schedule::decompose_padding(BlockRef block, LoopRef loop) {
  Step step(state_, "decompose_padding", "decompose the padding of");
  const Site site = step.take(block);
  const Site target = step.take(loop);
  const Stage stage = step.require_definition(site);
  const std::vector<Expr>& parts = stage.value()->operands;
  if (!stage.is_map() || stage.value()->op != Op::IfThenElse || parts[0]->reads_memory ||
      !is_const(parts[2])) {
    step.refuse("it is not if_then_else(a condition on indices, a value, a constant)",
                "take this step on a block that pads");
  }
  step.require_under(site, target);

  const Expr inside = substitute(parts[0], bindings_of(site.block()));
  const auto part = [&](const Expr& condition, const Expr& value) {
    Block own = site.block();
    own.predicate = own.predicate & condition;
    own.body = Store{stage.output(), vars_of(stage.axes), value};
    return own;
  };
  Block border = part(negated(inside), parts[2]);
  border.name += "_border";
  Stmt nest = border;
  const std::vector<const For*> loops = site.loops();
  for (size_t i = loops.size(); i-- > target.loops().size();) nest = with_body(*loops[i], nest);
  nest = step.adopt(fresh_copy(nest));
  return step.commit_block(
      insert_before(replace(step.body(), site.stmt, part(inside, parts[1])), target.stmt, nest), nest);
}

}  // namespace kiln
