#pragma once

namespace kiln {

using ProcessId = int;

/// The child of a fork has another, which is how it can tell what it has only inherited.
ProcessId process_id();

unsigned user_id();

/// Whether this is the thread with which the process began.
bool is_main_thread();

}  // namespace kiln
