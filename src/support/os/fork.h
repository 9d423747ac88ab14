#pragma once

#include <optional>
#include <string>

#include "support/function_ref.h"
#include "support/os/ids.h"

namespace kiln {

/// Returns 0 in the child, and the child's id in the parent. Negative if it fails.
ProcessId fork_process();

/// Waits for a child to end. Returns the status that `waitpid` gives.
int wait_for_process(ProcessId child);

/// Calls `work` in a child process, and returns its result, or as much as had come when the child crashed.
/// Nothing if no child can be started, and `last_system_error` then says why.
std::optional<std::string> call_in_a_child(FunctionRef<std::string()> work);

}  // namespace kiln
