#pragma once

#include <vector>

#include "host/memory_plan.h"
#include "host/size_writer.h"
#include "plan/plan.h"

namespace kiln {

/// Writes the instructions of a host program other than launches: checks, branches, loops, reads of sizes,
/// allocations and updates of state. A *time* is a position in the plan's list of calls.
///
/// A dim is *late* if a ReadSize, a Loop or a Draw sets it during the run. The arena is laid out when a run
/// begins, so a tensor of a late size lies outside it, in a slot that is allocated just before the launch
/// that fills it.
class FlowWriter {
 public:
  /// `slots` need be complete only when instructions are written.
  FlowWriter(const Plan& plan, runtime::Program& program, SizeWriter& sizes,
             BufferMap<runtime::SlotId>& slots)
      : plan_(plan), program_(program), sizes_(sizes), slots_(slots) {}

  /// Declares the late dims, and notes where the loops and the reads of sizes are. It must be called first.
  void declare_dims();

  /// Whether a size is unknown when a run begins.
  bool is_late(const Expr& size) const;

  /// Lengthens a tensor's life until the host has read it, and to the end of any loop that reads it from
  /// outside, since every trip needs it.
  Lifetime extended(const Buffer& buffer, Lifetime lifetime) const;

  /// Gives a slot to a tensor of a late size. Tensors that are never alive together share one. They must be
  /// placed in order of first use.
  void place_late(const Buffer& buffer, const Lifetime& lifetime);

  /// Writes what comes before any call.
  void begin();

  /// Writes the plan's markers up to `time`. After the last call, `time` is the number of calls.
  void advance_to(size_t time);

  /// Gives a tensor its memory, if it has none from the start of the run.
  void allocate(const Buffer& tensor, const Expr& bytes);

 private:
  struct Span {
    size_t begin;
    size_t end;
  };
  struct LateSlot {
    runtime::SlotId slot;
    size_t last_use;
  };

  void check(const Requirement& requirement);
  void start_body(const BodyStart& start);
  void end_body();
  /// The dim's position in `Program::dims`.
  uint32_t position_of(const Expr& dim);

  const Plan& plan_;
  runtime::Program& program_;
  SizeWriter& sizes_;
  BufferMap<runtime::SlotId>& slots_;

  std::vector<Expr> late_dims_;
  std::vector<Span> loops_;
  BufferMap<size_t> read_times_;
  std::vector<LateSlot> late_slots_;
  size_t next_marker_ = 0;
  /// The positions of the Branches and Loops whose bodies are being written, the innermost last.
  std::vector<size_t> open_;
};

}  // namespace kiln
