#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "frontend/source.h"

namespace kiln {

/// The files that a model comes from: its own, and those of its external data. Bytes come from none.
class SourceFiles {
 public:
  explicit SourceFiles(const Source& source);

  const std::vector<std::filesystem::path>& paths() const { return paths_; }

  /// Fails if one has been written since it was listed: what was read of it might mix two versions.
  void check_unchanged() const;

 private:
  std::vector<std::filesystem::path> paths_;
  /// One for each path, or none if the files have been read already.
  std::vector<std::string> stamps_;
};

}  // namespace kiln
