#include "support/os/fork_hooks.h"

#include <pthread.h>

namespace kiln {

std::errc on_fork(const ForkHooks& hooks) {
  return static_cast<std::errc>(pthread_atfork(hooks.before, hooks.in_parent, hooks.in_child));
}

}  // namespace kiln
