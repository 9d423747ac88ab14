#pragma once

#include "host/flow_writer.h"
#include "plan/plan.h"

namespace kiln {

/// Gives a slot to every tensor that owns its memory: a port, a state, a place among the weights or in the
/// arena, or an image of the pool.
class SlotPlacer {
 public:
  SlotPlacer(runtime::Program& program, SizeWriter& sizes, BufferMap<runtime::SlotId>& slots,
             int64_t alignment)
      : program_(program), sizes_(sizes), slots_(slots), alignment_(alignment) {}

  /// Moves the plan's constants into the program's weights. A call's temporaries must be among its
  /// allocations.
  void place(Plan& plan, FlowWriter& flow);

 private:
  struct Intermediate {
    Buffer buffer;
    /// If several branches write it, this is the most that any of them needs.
    Expr bytes;
    Lifetime lifetime;
  };

  Expr aligned_bytes_of(const Buffer& buffer) const;
  void add_slot(const Buffer& buffer, runtime::Slot::Kind kind, size_t port, const Expr& offset,
                const Expr& bytes);
  std::vector<runtime::Port> place_ports(const std::vector<Port>& ports, runtime::Slot::Kind kind);
  void place_states(const Plan& plan);
  void place_weights(Plan& plan);
  std::vector<Intermediate> find_intermediates(const Plan& plan, const FlowWriter& flow) const;
  void place_in_arena(const std::vector<Intermediate>& tensors);
  void place_in_images(const std::vector<Intermediate>& tensors);

  runtime::Program& program_;
  SizeWriter& sizes_;
  BufferMap<runtime::SlotId>& slots_;
  int64_t alignment_;
};

}  // namespace kiln
