#include "support/os/ids.h"

#include <sys/syscall.h>
#include <unistd.h>

namespace kiln {

ProcessId process_id() { return getpid(); }

unsigned user_id() { return getuid(); }

bool is_main_thread() { return syscall(SYS_gettid) == getpid(); }

}  // namespace kiln
