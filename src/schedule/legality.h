#pragma once

#include <optional>
#include <string>

#include "schedule/state.h"

namespace kiln {

/// Why a step is refused, and a way out.
struct Objection {
  std::string reason;
  std::string hint;
};

/// Checks what any step may break: that parallel, vector and bound loops may run as they do, that
/// reductions take each step once, and that double and rolling buffers can be built. The loop with the
/// identity `subject` is called "it". `proved` has what the last step found, and is left with what this one
/// does.
std::optional<Objection> find_objection(const ScheduleState& state, int64_t subject,
                                        std::vector<IndependentLoop>& proved);

/// Why the loop cannot run out of order, given the buffer that it carries.
Objection carried_objection(const For& loop, const Buffer& buffer, const std::string& subject,
                            const std::string& remedy);

}  // namespace kiln
