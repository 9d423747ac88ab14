#include "support/os/terminal.h"

#include <sys/ioctl.h>
#include <unistd.h>

namespace kiln {

std::optional<size_t> terminal_columns(std::FILE* stream) {
  winsize size{};
  if (ioctl(fileno(stream), TIOCGWINSZ, &size) != 0) return std::nullopt;
  return size.ws_col;
}

void write_to_standard_error(std::string_view text) {
  [[maybe_unused]] const auto written = write(STDERR_FILENO, text.data(), text.size());
}

}  // namespace kiln
