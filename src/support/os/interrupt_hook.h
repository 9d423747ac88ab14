#pragma once

namespace kiln {

/// Has Ctrl-C and requests to terminate call `tidy` before they end the process, in place of any earlier
/// handler. A signal that is ignored stays so. `tidy` must be safe in a signal handler.
void on_interrupt(void (*tidy)());

}  // namespace kiln
