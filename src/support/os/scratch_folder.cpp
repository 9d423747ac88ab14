#include "support/os/scratch_folder.h"

#include <cstdlib>

#include "support/environment.h"
#include "support/error.h"
#include "support/os/last_error.h"

namespace kiln {

std::string temporary_folder() {
  const std::string chosen = path_variable("TMPDIR");
  return chosen.empty() ? "/tmp" : chosen;
}

ScratchFolder::ScratchFolder() {
  const std::string pattern = temporary_folder() + "/kiln-XXXXXX";
  std::string name = pattern;
  if (mkdtemp(name.data()) == nullptr) {
    fail("cannot make the temporary folder {}: {}; set TMPDIR to one that can be written", pattern,
         last_system_error());
  }
  path_ = name;
}

ScratchFolder::~ScratchFolder() {
  std::error_code ignored;  // A folder that is left behind does no harm, and a destructor cannot report it.
  std::filesystem::remove_all(path_, ignored);
}

}  // namespace kiln
