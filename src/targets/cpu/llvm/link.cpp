#include <lld/Common/Driver.h>
#include <llvm/Support/raw_ostream.h>

#include <cstring>
#include <filesystem>
#include <fstream>
#include <mutex>

#include "support/containers.h"
#include "support/error.h"
#include "support/mapped_file.h"
#include "targets/cpu/codegen.h"

LLD_HAS_DRIVER(elf)

namespace kiln::cpu {
namespace {

/// LLD reads and writes only files.
class ScratchFolder {
 public:
  ScratchFolder() {
    const char* const parent = std::getenv("TMPDIR");
    std::string pattern =
        fmt::format("{}/kiln-XXXXXX", parent != nullptr && *parent != '\0' ? parent : "/tmp");
    const std::string wanted = pattern;
    if (mkdtemp(pattern.data()) == nullptr) {
      fail("cannot make the temporary folder {}: {}; set TMPDIR to one that can be written", wanted,
           std::strerror(errno));
    }
    path_ = pattern;
  }
  ScratchFolder(const ScratchFolder&) = delete;
  ScratchFolder& operator=(const ScratchFolder&) = delete;

  ~ScratchFolder() {
    std::error_code ignored;  // A folder that is left behind does no harm, and a destructor cannot report it.
    std::filesystem::remove_all(path_, ignored);
  }

  std::string file(const std::string& name) const { return path_ / name; }

 private:
  std::filesystem::path path_;
};

}  // namespace

Array link_objects(const std::vector<std::string>& objects) {
  const ScratchFolder folder;
  const std::string output = folder.file("kernels.so");
  std::vector<std::string> arguments = {"ld.lld", "--shared", "--strip-all", "--threads=1", "-z",
                                        "now",    "-z",       "noexecstack", "-o",          output};
  for (const std::string& object : objects) {
    const std::string& path = arguments.emplace_back(folder.file(fmt::format("{}.o", arguments.size())));
    std::ofstream stream(path, std::ios::binary);
    if (!(stream << object << std::flush)) {
      fail("cannot write the temporary file {}: {}", path, std::strerror(errno));
    }
  }

  static std::mutex one_link_at_a_time;
  const std::scoped_lock lock(one_link_at_a_time);
  std::string messages;
  llvm::raw_string_ostream stream(messages);
  if (lld::lldMain(map(arguments, &std::string::c_str), stream, stream, {{lld::Gnu, &lld::elf::link}})
          .retCode != 0) {
    fail("linking the kernels failed: {}", messages);
  }
  return map_file(output);
}

}  // namespace kiln::cpu
