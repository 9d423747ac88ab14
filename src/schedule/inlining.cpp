// Primitives that fold one block into another.
#include "arith/access.h"
#include "arith/inverse.h"
#include "schedule/step.h"
#include "support/containers.h"
#include "support/error.h"

namespace kiln {
namespace {

Stage require_map(const Step& step, const Site& block) {
  Stage stage = step.require_definition(block);
  if (!stage.is_map()) {
    step.refuse(block.description() + " is a reduction", "use compute_at or reverse_compute_at instead");
  }
  return stage;
}

/// A prefetch or an intrinsic needs real memory.
void require_only_loaded(const Step& step, const Buffer& buffer) {
  for (const Evaluate* statement : find_all<Evaluate>(step.body())) {
    if (accesses_of(*statement, buffer).empty()) continue;
    step.refuse(fmt::format("'{}' is prefetched, or passed to an intrinsic", buffer.name()),
                "inline first, and prefetch or tensorize afterwards");
  }
}

}  // namespace

void Schedule::compute_inline(BlockRef block) {
  Step step(state_, "compute_inline", "inline");
  const Site site = step.take(block);
  const Stage stage = require_map(step, site);
  if (step.state().is_output(stage.output())) {
    step.refuse("it is an output of the program", "use reverse_compute_inline to fold it into its producer");
  }
  require_only_loaded(step, stage.output());
  for (const Site& producer : step.state().producers_of(site.block())) {
    for (const Site& consumer : step.state().consumers_of(site.block())) {
      if (shared_depth(producer, consumer) >= shared_depth(producer, site)) continue;
      step.refuse(fmt::format("its producer, {}, is computed inside its loops", producer.description()),
                  "inline before placing other blocks");
    }
  }
  step.commit(map_exprs(replace(step.body(), site.stmt, {}), [&](const Expr& expr) {
    return rewrite(expr, [&](const Expr& node) {
      return node->op == Op::Load && node->buffer() == stage.output() ? stage.value_at(node->operands) : node;
    });
  }));
}

// Legal if the consumer alone reads the producer, each element exactly once.
void Schedule::reverse_compute_inline(BlockRef block) {
  Step step(state_, "reverse_compute_inline", "fold into its producer");
  const Site site = step.take(block);
  const Stage consumer = require_map(step, site);
  const std::vector<Site> producers = step.state().producers_of(site.block());
  if (producers.empty()) {
    step.refuse("it reads only inputs", "use compute_inline to fold it into its consumers");
  }
  const Site& host = producers.back();
  const Stage producer = require_map(step, host);
  step.require_temporary(producer.output());
  require_only_loaded(step, producer.output());
  if (step.state().readers_of(producer.output()).size() > 1) {
    step.refuse(fmt::format("other blocks read '{}' too", producer.output().name()),
                "use reverse_compute_at instead");
  }
  const auto shares_host = [&](const Site& other) {
    return !other.stmt.identical(host.stmt) && shared_depth(other, host) > 0;
  };
  if (blocks_in(site.root()).size() > 1 || std::ranges::any_of(producers, shares_host)) {
    step.refuse("it, or its producers, share loops with other blocks", "inline before placing other blocks");
  }

  const auto is_produced = [&](const Expr& load) { return load->buffer() == producer.output(); };
  const std::vector<Expr> loads = filter(consumer.loads(), is_produced);
  const Indices element = vars_of(producer.axes);
  Analyzer over_consumer(consumer.axes);
  const Substitution point = solve(loads[0]->operands, element, vars_of(consumer.axes), over_consumer);
  Expr is_bijective = loads.size() == 1 && point.size() == consumer.axes.size();
  for (size_t i = 0; i < element.size(); ++i) {
    const Expr& index = loads[0]->operands[i];
    is_bijective = is_bijective & (index == element[i]) &
                   over_consumer.can_prove((index >= 0) & (index < producer.axes[i].extent));
  }
  for (const auto& [var, extent] : consumer.axes) is_bijective = is_bijective & (var >= 0) & (var < extent);
  Analyzer over_producer(producer.axes);
  if (!over_producer.can_prove(substitute(is_bijective, point))) {
    step.refuse(fmt::format("it does not read each element of '{}' exactly once", producer.output().name()),
                "use compute_inline on the producer instead");
  }

  const Expr value = rewrite(substitute(consumer.value(), point), [&](const Expr& node) {
    return node->op == Op::Load && is_produced(node) ? producer.value() : node;
  });
  Block folded = host.block();
  folded.body = Store{consumer.output(), substitute(vars_of(consumer.axes), point), value};
  step.commit(replace(replace(step.body(), site.stmt, {}), host.stmt, folded));
}

}  // namespace kiln
