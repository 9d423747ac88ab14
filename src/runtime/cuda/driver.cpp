#include "runtime/cuda/driver.h"

#include "support/error.h"
#include "support/os/shared_library.h"

namespace kiln::runtime::cuda {
namespace {

constexpr int kOldestMajor = 12;

SharedLibrary library() { return SharedLibrary::open("libcuda.so.1"); }

Driver open_driver() {
  const auto version = driver_version();
  if (!version) {
    fail(
        "this machine has no NVIDIA driver: {}\n"
        "  hint: to compile for a GPU elsewhere, name it, as in cuda:arch=sm_90",
        library().failure());
  }
  if (version->major < kOldestMajor) {
    fail("the NVIDIA driver supports CUDA {}, but Kiln needs {} or later", to_string(*version), kOldestMajor);
  }
  return {};
}

}  // namespace

void* find_driver_symbol(const char* name) {
  void* const symbol = library().find(name);
  if (symbol == nullptr) fail("the NVIDIA driver has no function {}", name);
  return symbol;
}

void check(Status status, const char* call) {
  if (status == Status::Success) return;
  const char* text = nullptr;
  if (driver().get_error_string.unchecked(status, &text) != Status::Success) text = "an unknown error";
  fail("the CUDA driver failed in {}: {} (status {})", call, text, static_cast<unsigned>(status));
}

const Driver& driver() {
  static const Driver opened = open_driver();
  return opened;
}

std::string to_string(const Version& version) { return fmt::format("{}.{}", version.major, version.minor); }

std::optional<Version> driver_version() {
  if (!library().is_open()) return std::nullopt;
  const Call<int*> get_version{"cuDriverGetVersion"};
  int version = 0;
  if (const Status status = get_version.unchecked(&version); status != Status::Success) {
    fail("the NVIDIA driver does not tell its version (status {}); libcuda.so.1 may be the toolkit's stub",
         static_cast<unsigned>(status));
  }
  return Version{version / 1000, version % 1000 / 10};
}

}  // namespace kiln::runtime::cuda
