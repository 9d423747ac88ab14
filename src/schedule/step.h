#pragma once

#include <memory>
#include <string>
#include <vector>

#include "schedule/edit.h"
#include "schedule/legality.h"
#include "schedule/state.h"

namespace kiln {

/// One primitive at work. It edits a copy of the state, and only `commit` makes that the schedule's.
class Step {
 public:
  /// `verb` completes "cannot ..." in errors; the first loop or block that is taken follows it.
  Step(std::shared_ptr<const ScheduleState>& schedule, std::string primitive, std::string verb);

  /// The schedule as it was before the step.
  const ScheduleState& state() const { return *before_; }
  const Stmt& body() const { return before_->body(); }

  // Arguments are taken in order, and go into the trace.
  Site take(LoopRef loop);
  Site take(BlockRef block);
  std::vector<Site> take(const std::vector<LoopRef>& loops);
  Buffer take(const Tensor& tensor);
  void take_text(std::string text) { arguments_.push_back(std::move(text)); }

  [[noreturn]] void refuse(const std::string& reason, const std::string& hint) const;
  void require(const std::optional<Objection>& objection) const;

  // Conditions that many primitives share.
  void require_serial(const Site& loop) const;
  void require_outermost(const Site& site) const;
  void require_under(const Site& block, const Site& loop) const;
  /// The block is the only writer of its buffers, and computes each element by one definition.
  Stage require_definition(const Site& block) const;
  void require_temporary(const Buffer& buffer) const;

  Expr new_loop_var(const std::string& name);
  /// Gives the loops and blocks of a new statement names of their own.
  Stmt adopt(const Stmt& stmt);
  Buffer new_buffer(const std::string& name, DType dtype, Shape shape, Scope scope = Scope::Global);
  void note_holes(const Buffer& buffer) { after_.with_holes_.insert(buffer); }

  /// Makes `body` the program, unless an earlier choice (a parallel loop, say) would no longer be legal.
  /// `results` are the identities of the loops and blocks that the primitive returns.
  void commit(Stmt body, const std::vector<int64_t>& results = {});
  std::vector<LoopRef> commit_loops(Stmt body, const std::vector<Expr>& vars);
  /// Returns the first block in `holder`.
  BlockRef commit_block(Stmt body, const Stmt& holder);

 private:
  /// Refuses a site that no primitive can take. The first that it admits is the subject of the step's errors.
  Site admit(Site site);

  std::shared_ptr<const ScheduleState>& schedule_;
  std::shared_ptr<const ScheduleState> before_;
  ScheduleState after_;
  std::string primitive_;
  std::string verb_;
  Site subject_;
  std::vector<std::string> arguments_;
};

}  // namespace kiln
