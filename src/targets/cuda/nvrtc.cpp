#include "targets/cuda/nvrtc.h"

#include "support/containers.h"
#include "support/error.h"
#include "support/scope_exit.h"
#include "targets/cuda/nvrtc_library.h"
#include "targets/cuda/ptx_version.h"

namespace kiln::cuda {
namespace {

using Version = std::pair<int, int>;

Version nvrtc_version() {
  Version version;
  nvrtc().get_version(&version.first, &version.second);
  return version;
}

void check_arch(std::string_view arch, const Version& version) {
  int count = 0;
  nvrtc().count_archs(&count);
  std::vector<int> numbers(count);
  nvrtc().get_archs(numbers.data());
  const auto names = map(numbers, [](int number) { return fmt::format("sm_{}", number); });
  if (contains(names, arch)) return;
  fail("NVRTC {}.{} cannot compile for {}; it knows {}", version.first, version.second, arch,
       fmt::join(names, ", "));
}

std::vector<std::string> options_for(std::string_view arch, const Version& version) {
  // There is no fast math. The source says where a multiply and an add are fused, as it does for every
  // target.
  std::vector<std::string> options = {fmt::format("--gpu-architecture={}", arch), "--std=c++17",
                                      "--fmad=false", "--ptxas-options=-v"};
  // It leaves out declarations that kernels do not use and that take long to parse.
  if (version >= Version{12, 4}) options.emplace_back("--minimal");
  // NVRTC's own cache would start the driver, and a hit would leave the assembler's report out of the log.
  if (version >= Version{12, 9}) options.emplace_back("--no-cache");
  return options;
}

std::string fetch(NvrtcProgram program, const NvrtcCall<NvrtcProgram, size_t*>& get_size,
                  const NvrtcCall<NvrtcProgram, char*>& get) {
  size_t size = 0;
  get_size(program, &size);
  std::string bytes(size, '\0');
  get(program, bytes.data());
  return bytes;
}

std::string without_nul(std::string text) {
  text.erase(text.find_last_not_of('\0') + 1);
  return text;
}

}  // namespace

Binary compile_with_nvrtc(const std::string& source, std::string_view arch) {
  const Nvrtc& api = nvrtc();
  const Version version = nvrtc_version();
  check_arch(arch, version);
  const std::vector<std::string> options = options_for(arch, version);
  const auto pointers = map(options, [](const std::string& option) { return option.c_str(); });

  NvrtcProgram program = nullptr;
  api.create(&program, source.c_str(), "kernel.cu", 0, nullptr, nullptr);
  const ScopeExit destroy([&] { api.destroy.unchecked(&program); });
  const NvrtcStatus status =
      api.compile.unchecked(program, static_cast<int>(pointers.size()), pointers.data());
  std::string log = without_nul(fetch(program, api.get_log_size, api.get_log));
  if (status == NvrtcStatus::Compilation) {
    fail<InternalError>("internal error: NVRTC refuses the generated source:\n{}", log);
  }
  try {
    check(status, api.compile.name);
  } catch (const Error& error) {
    fail("{}\n{}", error.what(), log);
  }
  return {.cubin = fetch(program, api.get_cubin_size, api.get_cubin),
          .ptx = with_oldest_version(without_nul(fetch(program, api.get_ptx_size, api.get_ptx)), arch),
          .log = std::move(log)};
}

}  // namespace kiln::cuda
