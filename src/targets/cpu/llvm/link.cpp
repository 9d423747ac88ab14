#include <lld/Common/Driver.h>
#include <llvm/Support/Signals.h>
#include <llvm/Support/raw_ostream.h>
#include <llvm/TargetParser/Triple.h>

#include <cstring>
#include <filesystem>
#include <fstream>
#include <mutex>

#include "support/containers.h"
#include "support/environment.h"
#include "support/error.h"
#include "support/mapped_file.h"
#include "support/os/build_id.h"
#include "support/os/held_signals.h"
#include "support/scope_exit.h"
#include "targets/cpu/codegen.h"
#include "targets/cpu/llvm/imports.h"

LLD_HAS_DRIVER(elf)

namespace kiln::cpu {
namespace {

/// LLD reads and writes only files.
class ScratchFolder {
 public:
  ScratchFolder() {
    const std::string parent = path_variable("TMPDIR");
    std::string pattern = fmt::format("{}/kiln-XXXXXX", parent.empty() ? "/tmp" : parent);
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

/// LLD's state is global, so one link runs at a time, and a fork waits for it to end.
std::mutex& linker_mutex() {
  static std::mutex mutex;
  [[maybe_unused]] static const int registered =
      pthread_atfork([] { mutex.lock(); }, [] { mutex.unlock(); }, [] { mutex.unlock(); });
  return mutex;
}

}  // namespace

std::string llvm_build_id() {
  // A string of LLVM's own: the address of its function might be that of a stub in Kiln.
  return build_id_at(llvm::Triple::getOSTypeName(llvm::Triple::Linux).data());
}

Array link_objects(std::vector<std::string> objects, const Target& target) {
  if (auto imports = define_imports(objects, target)) objects.push_back(std::move(*imports));
  const HeldSignals held;
  const ScratchFolder folder;
  const std::string output = folder.file("kernels.so");
  std::vector<std::string> arguments = {"ld.lld",         "--shared",      "--strip-all", "--threads=1",
                                        "--no-undefined", "-znoexecstack", "-o",          output};
  if (target.arch.family == runtime::CpuFamily::Arm) {
    // Pages are 4, 16 or 64 KB, as the system pleases.
    append(arguments, std::array{"-zmax-page-size=65536", "--fix-cortex-a53-843419"});
  }
  for (const std::string& object : objects) {
    const std::string& path = arguments.emplace_back(folder.file(fmt::format("{}.o", arguments.size())));
    std::ofstream stream(path, std::ios::binary);
    if (!(stream << object << std::flush)) {
      fail("cannot write the temporary file {}: {}", path, std::strerror(errno));
    }
  }

  const std::scoped_lock lock(linker_mutex());
  // LLD takes over a dozen signals, such as SIGUSR1 and SIGTERM, and would keep them.
  const ScopeExit give_back(llvm::sys::unregisterHandlers);
  std::string messages;
  llvm::raw_string_ostream stream(messages);
  if (lld::lldMain(map(arguments, &std::string::c_str), stream, stream, {{lld::Gnu, &lld::elf::link}})
          .retCode != 0) {
    fail("linking the kernels failed: {}", messages);
  }
  return map_file(output);
}

}  // namespace kiln::cpu
