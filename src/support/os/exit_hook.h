#pragma once

#include <cstdlib>

namespace kiln {

/// As `std::atexit`, but `hook` is told the exit status. Only glibc has this, so it is inline: a build of the
/// runtime alone, as for Android, never compiles it.
inline void on_exit_with_status(void (*hook)(int status, void* nothing)) { on_exit(hook, nullptr); }

}  // namespace kiln
