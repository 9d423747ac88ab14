// Primitives that say how a loop runs. Their legality is in legality.cpp, since every later step must keep
// it.
#include "schedule/step.h"

namespace kiln {
namespace {

void annotate(Step step, LoopRef loop, LoopKind kind, std::optional<ThreadAxis> axis = std::nullopt) {
  const Site site = step.take(loop);
  if (axis) step.take_text(std::string(to_string(*axis)));
  step.require_serial(site);
  For annotated = site.loop();
  annotated.kind = kind;
  annotated.axis = axis;
  step.commit(replace(step.body(), site.stmt, annotated));
}

}  // namespace

void Schedule::parallel(LoopRef loop) {
  annotate({state_, "parallel", "parallelize"}, loop, LoopKind::Parallel);
}
void Schedule::vectorize(LoopRef loop) {
  annotate({state_, "vectorize", "vectorize"}, loop, LoopKind::Vector);
}
void Schedule::unroll(LoopRef loop) { annotate({state_, "unroll", "unroll"}, loop, LoopKind::Unrolled); }
void Schedule::bind(LoopRef loop, ThreadAxis axis) {
  annotate({state_, "bind", "bind"}, loop, LoopKind::Bound, axis);
}

}  // namespace kiln
