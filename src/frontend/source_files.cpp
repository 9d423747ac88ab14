#include "frontend/source_files.h"

#include "support/containers.h"
#include "support/error.h"
#include "support/os/file_status.h"

namespace kiln {

SourceFiles::SourceFiles(const Source& source) : paths_(source.paths()) {
  if (source.residence() == Source::Residence::Files) stamps_ = map(paths_, stamp_of);
}

void SourceFiles::check_unchanged() const {
  for (size_t i = 0; i < stamps_.size(); ++i) {
    if (stamp_of(paths_[i]) == stamps_[i]) continue;
    fail("{}: the file changed while it was being read\n  hint: compile again once it is complete",
         paths_[i].string());
  }
}

}  // namespace kiln
