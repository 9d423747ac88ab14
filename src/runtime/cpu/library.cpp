#include "runtime/cpu/library.h"

#include <array>

#include "runtime/cpu/architecture.h"
#include "runtime/cpu/features.h"
#include "support/bytes.h"
#include "support/containers.h"
#include "support/error.h"
#include "support/os/cores.h"
#include "support/os/fork_safe_lock.h"

namespace kiln::runtime {
namespace {

/// The tag of the lock that guards the system's loader, and the tables that loading fills on first use. A
/// fork must find neither half changed.
struct Loader {};

[[noreturn]] void cannot_load(std::string_view reason) { fail("cannot load the model's code: {}", reason); }

void check_features(const Program& program) {
  const std::vector<std::string> host = host_cpu_features();
  const auto missing = filter(program.features, [&](const auto& name) { return !contains(host, name); });
  if (missing.empty()) return;
  fail(
      "the model was compiled for '{}', and this CPU lacks {}\n"
      "  hint: compile it for '{}'",
      program.target, fmt::join(missing, ", "), host_cpu_target());
}

void claim_tiles(const Program& program) {
  const auto is_tiles = [](const std::string& feature) { return feature.starts_with("amx-"); };
  if (std::ranges::none_of(program.features, is_tiles) || claim_matrix_tiles()) return;
  fail(
      "the system refuses this process AMX's tiles, as it does if a signal stack is too small for them\n"
      "  hint: make those stacks larger, or compile the model for a target without the amx features");
}

#if defined(__ANDROID__)
constexpr std::array kSystemLibraries = {"libm.so"};
#else
/// libgcc_s has the conversions of float16 that older x86 processors lack.
constexpr std::array kSystemLibraries = {"libm.so.6", "libgcc_s.so.1"};
#endif

void close_code(SharedLibrary* code) {
  const ForkSafeLock<Loader> lock;
  code->close();
  delete code;
}

std::shared_ptr<SharedLibrary> open_code(std::span<const std::byte> bytes) {
  const SharedLibrary code = SharedLibrary::from_memory(bytes);
  if (!code.is_open()) cannot_load(code.failure());
  return {new SharedLibrary(code), close_code};
}

/// Searching libm also searches libc, which it depends on. The libraries stay open, as the address must last.
void* system_function(const char* name) {
  for (const char* file : kSystemLibraries) {
    const SharedLibrary library = SharedLibrary::open(file, SharedLibrary::Binding::OnFirstCall);
    if (!library.is_open()) cannot_load(library.failure());
    if (void* const address = library.find(name)) return address;
  }
  cannot_load(fmt::format("it calls '{}', which is not in {}", name, fmt::join(kSystemLibraries, " or ")));
}

void bind_imports(const SharedLibrary& code) {
  auto* const imports = static_cast<Import*>(code.find(kImports));
  for (Import* next = imports; next != nullptr && next->name != nullptr; ++next) {
    next->address = system_function(next->name);
  }
}

}  // namespace

Library::Library(const Program& program) {
  const ForkSafeLock<Loader> lock;
  check_features(program);
  claim_tiles(program);
  if (program.kernels.empty()) return;
  code_ = open_code(bytes_of(program.code));
  bind_imports(*code_);
  entries_ = map(program.kernels, [&](const Kernel& kernel) {
    void* const entry = code_->find(kernel.symbol.c_str());
    if (entry == nullptr) cannot_load(fmt::format("it has no kernel '{}'", kernel.symbol));
    return reinterpret_cast<KernelEntry>(entry);
  });
}

}  // namespace kiln::runtime
