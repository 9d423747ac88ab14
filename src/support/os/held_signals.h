#pragma once

#include <array>
#include <cstddef>

namespace kiln {

/// Puts off Ctrl-C and requests to terminate on this thread, over a moment in which they would leave litter.
class HeldSignals {
 public:
  HeldSignals();
  HeldSignals(const HeldSignals&) = delete;
  HeldSignals& operator=(const HeldSignals&) = delete;
  ~HeldSignals();

 private:
  /// Room for a `sigset_t`: the thread's mask as it was.
  std::array<std::byte, 128> usual_{};
};

}  // namespace kiln
