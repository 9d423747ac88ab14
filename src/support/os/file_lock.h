#pragma once

#include <string_view>

#include "support/os/descriptor.h"

namespace kiln {

/// A lock that processes share by name, through the file NAME.lock in the temporary folder.
class FileLock {
 public:
  /// Waits for it. A signal that interrupts the wait makes it check in, so that Ctrl-C can stop it.
  explicit FileLock(std::string_view name);
  FileLock(const FileLock&) = delete;
  FileLock& operator=(const FileLock&) = delete;
  ~FileLock();

 private:
  Descriptor file_;
};

}  // namespace kiln
