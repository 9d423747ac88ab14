#include "support/mapped_file.h"

#include "support/os/input_file.h"

namespace kiln {

Array map_file(const std::filesystem::path& path) {
  const InputFile file(path);
  return file.map(0, file.size());
}

}  // namespace kiln
