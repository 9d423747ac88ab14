#include "support/os/file_lock.h"

#include <fcntl.h>
#include <sys/file.h>

#include "support/error.h"
#include "support/os/last_error.h"
#include "support/os/scratch_folder.h"
#include "support/progress.h"

namespace kiln {

FileLock::FileLock(std::string_view name) {
  const std::string path = fmt::format("{}/{}.lock", temporary_folder(), name);
  file_ = Descriptor(open(path.c_str(), O_RDONLY | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600));
  while (!file_.valid() || flock(file_.get(), LOCK_EX) != 0) {
    if (!file_.valid() || errno != EINTR) {
      fail("cannot lock {}: {}\n  hint: set TMPDIR to a folder that can be written", path,
           last_system_error());
    }
    check_in();
  }
}

/// Closing is not enough: a child may have inherited the file.
FileLock::~FileLock() { flock(file_.get(), LOCK_UN); }

}  // namespace kiln
