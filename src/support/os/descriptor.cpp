#include "support/os/descriptor.h"

#include <unistd.h>

#include <array>
#include <cerrno>

namespace kiln {

Descriptor::~Descriptor() {
  if (valid()) close(number_);
}

bool Descriptor::write_all(std::span<const std::byte> bytes) const {
  while (!bytes.empty()) {
    const ssize_t written = write(number_, bytes.data(), bytes.size());
    if (written < 0 && errno != EINTR) return false;
    if (written > 0) bytes = bytes.subspan(static_cast<size_t>(written));
  }
  return true;
}

std::string Descriptor::read_to_end() const {
  std::string text;
  std::array<char, 4096> piece{};
  while (true) {
    const ssize_t count = read(number_, piece.data(), piece.size());
    if (count == 0 || (count < 0 && errno != EINTR)) return text;
    if (count > 0) text.append(piece.data(), count);
  }
}

}  // namespace kiln
