#pragma once

#include <optional>
#include <set>
#include <string>
#include <vector>

#include "arith/analyzer.h"
#include "compute/stage.h"
#include "kiln/schedule.h"
#include "support/chooser.h"

namespace kiln {

/// A loop or a block, and what stands around it. It points into the tree that it was found in.
struct Site {
  Stmt stmt;
  /// Loops and blocks, outermost first.
  std::vector<Stmt> ancestors;

  const For& loop() const { return *stmt.as<For>(); }
  const Block& block() const { return *stmt.as<Block>(); }

  /// The loops around it, up to the nearest enclosing block.
  std::vector<const For*> loops() const;
  /// The block that it is inside, if any.
  const Block* owner() const;
  /// The statement at the top of the function that holds it.
  const Stmt& root() const { return ancestors.empty() ? stmt : ancestors.front(); }
  bool is_under(const For& loop) const;
  /// What holds just outside it.
  Analyzer context() const;
  /// "loop 'k' of block 'c'", or "block 'c'".
  std::string description() const;
};

/// Every loop and block in `stmt`, in program order.
std::vector<Site> sites_in(const Stmt& stmt);

/// The blocks in `stmt` that are inside no other.
std::vector<Site> blocks_in(const Stmt& stmt);

/// How many loops are around both.
size_t shared_depth(const Site& a, const Site& b);

/// A remark for the reader of a trace, such as why a step was refused.
struct Note {
  /// How many steps came before it.
  size_t position;
  std::string text;
};

/// A loop whose iterations have been proved independent. Statements are immutable, so the proof holds for as
/// long as the same statement stands in loops of the same ranges.
struct IndependentLoop {
  Stmt loop;
  /// The variable, the start and the count of each loop around it.
  std::vector<Expr> context;
};

/// Everything behind a Schedule.
///
/// Steps keep one invariant, on which the rest stands: where a block shares a loop with its producer,
/// each iteration of the innermost such loop produces all that it consumes. So a buffer can live in the
/// innermost loop around all its uses, and allocations are derived instead of being moved about.
class ScheduleState {
 public:
  /// `function` must be plain loop nests, as `to_function` makes them.
  explicit ScheduleState(const Function& function);

  /// The program with no Alloc, which is what steps edit.
  const Stmt& body() const { return body_; }
  /// The program with each buffer allocated where it belongs.
  const Function& function() const { return function_; }
  const std::vector<std::string>& trace() const { return trace_; }
  /// Whether a step has been taken. Rules then leave the program as its author has scheduled it.
  bool has_steps() const { return !trace_.empty(); }
  const std::vector<Note>& notes() const { return notes_; }

  Site find(LoopRef loop) const;
  Site find(BlockRef block) const;
  bool has(BlockRef block) const;
  /// The schedule's own version of a tensor, whose name and scope may differ from the caller's.
  Buffer find(const Tensor& tensor) const;

  /// Of the blocks that are inside no other, in program order.
  std::vector<Site> writers_of(const Buffer& buffer) const;
  std::vector<Site> readers_of(const Buffer& buffer) const;
  std::vector<Site> producers_of(const Block& block) const;
  std::vector<Site> consumers_of(const Block& block) const;

  bool is_output(const Buffer& buffer) const;
  /// Whether a layout has left elements of the buffer that nothing writes.
  bool has_holes(const Buffer& buffer) const { return with_holes_.contains(buffer); }

  /// What answers `Schedule::choose`.
  const Chooser& chooser() const { return chooser_; }

 private:
  friend class Step;
  friend void set_chooser(Schedule& s, Chooser chooser);
  friend void add_note(Schedule& s, std::string text);

  void set_body(Stmt body);

  Stmt body_;
  Function function_;
  std::vector<std::string> trace_;
  std::vector<Note> notes_;
  std::vector<IndependentLoop> independent_loops_;
  BufferSet with_holes_;
  Chooser chooser_;
  // A trace names things, so no name is used twice.
  std::set<std::string> site_names_;
  std::set<std::string> buffer_names_;
};

void set_chooser(Schedule& s, Chooser chooser);

/// Adds a line, unless the trace has just had it.
void add_note(Schedule& s, std::string text);
/// The trace with its notes, as comments between the steps. It replays like the plain one.
std::string annotated_trace(const Schedule& s);

/// The buffers that a block reads and does not itself write, and those that it writes, less its own scratch.
std::vector<Buffer> reads_of(const Block& block);
std::vector<Buffer> writes_of(const Block& block);

/// A block that is one store, or one reduction step, for each point of its output, as the stage that it
/// computes. Its axes are the block's iterators, the spatial ones in the order of the output's dimensions.
std::optional<Stage> as_stage(const Block& block);

/// Takes `wanted`, or failing that the first free one of j2, j3 and so on; after a digit, i0v2.
std::string claim_name(std::set<std::string>& taken, const std::string& wanted);

/// An iterator is named after its first loop, with a "v" in front.
inline std::string loop_name_of(const Iterator& iterator) { return name_of(iterator.var).substr(1); }

inline LoopRef ref_of(const For& loop) { return {loop.id()}; }
inline BlockRef ref_of(const Block& block) { return {block.id}; }

}  // namespace kiln
