#include <lld/Common/Driver.h>
#include <llvm/Support/Signals.h>
#include <llvm/Support/raw_ostream.h>
#include <llvm/TargetParser/Triple.h>

#include <fstream>

#include "support/containers.h"
#include "support/error.h"
#include "support/mapped_file.h"
#include "support/os/build_id.h"
#include "support/os/fork_safe_lock.h"
#include "support/os/held_signals.h"
#include "support/os/last_error.h"
#include "support/os/scratch_folder.h"
#include "support/scope_exit.h"
#include "targets/cpu/codegen.h"
#include "targets/cpu/llvm/imports.h"

LLD_HAS_DRIVER(elf)

namespace kiln::cpu {
namespace {

/// LLD's state is global, so one link runs at a time, and a fork waits for it to end.
struct Linker {};

}  // namespace

std::string llvm_build_id() {
  // A string of LLVM's own: the address of its function might be that of a stub in Kiln.
  return build_id_at(llvm::Triple::getOSTypeName(llvm::Triple::Linux).data());
}

Array link_objects(std::vector<std::string> objects, const Machine& target) {
  if (auto imports = define_imports(objects, target)) objects.push_back(std::move(*imports));
  const HeldSignals held;
  const ScratchFolder folder;  // LLD reads and writes only files.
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
      fail("cannot write the temporary file {}: {}", path, last_system_error());
    }
  }

  const ForkSafeLock<Linker> lock;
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
