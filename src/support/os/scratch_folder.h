#pragma once

#include <filesystem>
#include <string>

namespace kiln {

/// What TMPDIR names, or else /tmp.
std::string temporary_folder();

/// A new folder in the temporary one. It is removed with this object, and so is all that it holds.
class ScratchFolder {
 public:
  ScratchFolder();
  ScratchFolder(const ScratchFolder&) = delete;
  ScratchFolder& operator=(const ScratchFolder&) = delete;
  ~ScratchFolder();

  std::string file(const std::string& name) const { return path_ / name; }

 private:
  std::filesystem::path path_;
};

}  // namespace kiln
