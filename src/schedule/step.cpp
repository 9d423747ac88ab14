#include "schedule/step.h"

#include "ir/printer.h"
#include "support/containers.h"
#include "support/error.h"

namespace kiln {
namespace {

std::string trace_name(const Site& site) {
  return quote_name(site.stmt.as<For>() != nullptr ? name_of(site.loop().var) : site.block().name);
}

}  // namespace

Step::Step(std::shared_ptr<const ScheduleState>& schedule, std::string primitive, std::string verb)
    : schedule_(schedule),
      before_(schedule),
      after_(*schedule),
      primitive_(std::move(primitive)),
      verb_(std::move(verb)) {}

Site Step::admit(Site site) {
  if (subject_.stmt.empty()) subject_ = site;
  const Block* owner = site.owner();
  if (owner != nullptr && find_all<Block>(site.stmt).empty()) {
    refuse(fmt::format("it is a part of the opaque block '{}'", owner->name),
           "schedule the loops around that block");
  }
  if (find_all<Block>(site.stmt).empty()) refuse("it only prefetches", "schedule a loop that holds a block");
  return site;
}

Site Step::take(LoopRef loop) {
  Site site = admit(state().find(loop));
  take_text(trace_name(site));
  return site;
}

Site Step::take(BlockRef block) {
  Site site = admit(state().find(block));
  take_text(trace_name(site));
  return site;
}

std::vector<Site> Step::take(const std::vector<LoopRef>& loops) {
  if (loops.empty()) {
    fail<ScheduleError>("cannot {} no loops at all\n  hint: add_unit_loop gives a block a loop", verb_);
  }
  std::vector<Site> sites = map(loops, [&](LoopRef loop) { return admit(state().find(loop)); });
  for (const Site& site : sites) {
    if (std::ranges::count(loops, ref_of(site.loop())) > 1) {
      refuse(site.description() + " is listed twice", "list each loop once");
    }
  }
  take_text(fmt::format("[{}]", fmt::join(map(sites, trace_name), ", ")));
  return sites;
}

Buffer Step::take(const Tensor& tensor) {
  Buffer buffer = state().find(tensor);
  take_text(quote_name(buffer.name()));
  return buffer;
}

void Step::refuse(const std::string& reason, const std::string& hint) const {
  fail<ScheduleError>("cannot {} {}: {}\n  hint: {}", verb_, subject_.description(), reason, hint);
}

void Step::require(const std::optional<Objection>& objection) const {
  if (objection) refuse(objection->reason, objection->hint);
}

void Step::require_serial(const Site& loop) const {
  if (loop.loop().kind == LoopKind::Serial) return;
  refuse(fmt::format("loop '{}' is already {}", name_of(loop.loop().var), to_string(loop.loop().kind)),
         "shape the loops first, and say how they run last");
}

void Step::require_outermost(const Site& site) const {
  if (site.owner() == nullptr) return;
  refuse(fmt::format("{} is inside block '{}'", site.description(), site.owner()->name),
         "take this step before blockize");
}

void Step::require_under(const Site& block, const Site& loop) const {
  if (block.is_under(loop.loop())) return;
  refuse(fmt::format("it is not under loop '{}'", name_of(loop.loop().var)), "choose one of its own loops");
}

Stage Step::require_definition(const Site& block) const {
  require_outermost(block);
  std::optional<Stage> stage = as_stage(block.block());
  if (!stage) {
    refuse(fmt::format("{} is not one plain definition for each element that it writes", block.description()),
           "take this step before transform_layout or blockize; a scan or a scatter cannot take it");
  }
  for (const Buffer& output : stage->outputs) {
    if (state().writers_of(output).size() == 1) continue;
    refuse(fmt::format("more than one block writes '{}'", output.name()),
           "take this step before decompose_reduction, decompose_padding or partition");
  }
  return std::move(*stage);
}

void Step::require_temporary(const Buffer& buffer) const {
  if (!state().is_output(buffer)) return;
  refuse(fmt::format("'{}' is an output of the program", buffer.name()),
         "call cache_write first, and take this step on the cache");
}

Expr Step::new_loop_var(const std::string& name) { return make_var(claim_name(after_.site_names_, name)); }

Stmt Step::adopt(const Stmt& stmt) { return with_unique_names(stmt, after_.site_names_); }

Buffer Step::new_buffer(const std::string& name, DType dtype, Shape shape, Scope scope) {
  return make_buffer(claim_name(after_.buffer_names_, name), dtype, std::move(shape), scope);
}

void Step::commit(Stmt body, const std::vector<int64_t>& results) {
  after_.set_body(std::move(body));
  require(find_objection(after_, id_of(subject_.stmt), after_.independent_loops_));

  std::vector<std::string> names(results.size());
  for (const Site& site : results.empty() ? std::vector<Site>() : sites_in(after_.body())) {
    const auto result = std::ranges::find(results, id_of(site.stmt));
    if (result != results.end()) names[result - results.begin()] = trace_name(site);
  }
  after_.trace_.push_back(fmt::format("{}{}{}({})", fmt::join(names, ", "), names.empty() ? "" : " = ",
                                      primitive_, fmt::join(arguments_, ", ")));
  schedule_ = std::make_shared<const ScheduleState>(std::move(after_));
}

std::vector<LoopRef> Step::commit_loops(Stmt body, const std::vector<Expr>& vars) {
  const std::vector<int64_t> ids = map(vars, [](const Expr& var) { return var->variable().id; });
  commit(std::move(body), ids);
  return map(ids, [](int64_t id) { return LoopRef{id}; });
}

BlockRef Step::commit_block(Stmt body, const Stmt& holder) {
  const int64_t id = find_all<Block>(holder).at(0)->id;
  commit(std::move(body), {id});
  return {id};
}

}  // namespace kiln
