#pragma once

#include <vector>

#include "host/memory_plan.h"
#include "host/size_writer.h"
#include "plan/plan.h"

namespace kiln {

/// Writes the instructions of a host program that are not launches, and says what they mean for memory.
/// Times are positions among the groups.
class FlowWriter {
 public:
  /// `slots` need be complete only when instructions are written.
  FlowWriter(const Plan& plan, runtime::Program& program, SizeWriter& sizes,
             BufferMap<runtime::SlotId>& slots)
      : plan_(plan), program_(program), sizes_(sizes), slots_(slots) {}

  /// Those that a run sets as it goes.
  void declare_dims();

  /// Whether a size is unknown when a run begins.
  bool is_late(const Expr& size) const;

  /// A tensor lives on until the host has read it, and throughout any loop that it comes into.
  Lifetime extended(const Buffer& buffer, Lifetime lifetime) const;

  /// Gives a tensor of a late size a slot, which tensors take turns in. They come in order of first use.
  void place_late(const Buffer& buffer, const Lifetime& lifetime);

  /// Writes what comes before any call.
  void begin();

  /// Writes the markers up to `time`, which may be the number of groups.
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
  /// The instructions whose bodies are being written.
  std::vector<size_t> open_;
};

}  // namespace kiln
