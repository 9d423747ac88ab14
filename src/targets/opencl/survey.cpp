#include "targets/opencl/survey.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <sys/wait.h>

#include <algorithm>
#include <sstream>

#include "support/bytes.h"
#include "support/error.h"
#include "support/os/descriptor.h"

namespace kiln::opencl {
namespace {

using runtime::opencl::survey_here;

/// Each string ends with a zero byte. The reason for absence is last, so that it shows that all arrived.
std::string to_message(const Survey& survey) {
  std::string message(1, static_cast<char>(survey.devices.size()));
  for (const auto& [name, driver, traits] : survey.devices) {
    message +=
        fmt::format("{1}{0}{2}{0}{3}", '\0', name, driver, text_of(std::as_bytes(std::span(&traits, 1))));
  }
  return message + survey.absence + '\0';
}

Survey from_message(const std::string& message) {
  std::istringstream in(message);
  Survey survey;
  survey.devices.resize(std::max(in.get(), 0));
  for (auto& [name, driver, traits] : survey.devices) {
    std::getline(std::getline(in, name, '\0'), driver, '\0');
    in.read(reinterpret_cast<char*>(&traits), sizeof(traits));
  }
  if (!std::getline(in, survey.absence, '\0').good()) {
    return {.absence = "the OpenCL driver crashed while it listed its devices"};
  }
  return survey;
}

std::string read_to_end(const Descriptor& pipe) {
  std::string text;
  std::array<char, 4096> piece{};
  while (true) {
    const ssize_t count = read(pipe.get(), piece.data(), piece.size());
    if (count == 0 || (count < 0 && errno != EINTR)) return text;
    if (count > 0) text.append(piece.data(), count);
  }
}

Survey survey_in_a_child() {
  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC) != 0) fail("cannot look for OpenCL devices: {}", last_system_error());
  const Descriptor reader(ends[0]);
  Descriptor writer(ends[1]);
  const pid_t child = fork();
  if (child < 0) fail("cannot look for OpenCL devices: {}", last_system_error());
  if (child == 0) [&]() noexcept { _exit(writer.write_all(bytes_of(to_message(survey_here()))) ? 0 : 1); }();

  writer = Descriptor();
  const std::string message = read_to_end(reader);
  while (waitpid(child, nullptr, 0) < 0 && errno == EINTR) {
  }
  return from_message(message);
}

/// Another library may have started one, and a child would then miss its devices.
bool may_have_started_a_driver() {
  return runtime::opencl::is_open() ||
         std::ranges::any_of(std::array{"libOpenCL.so.1", "libcuda.so.1"}, [](const char* name) {
           return dlopen(name, RTLD_LAZY | RTLD_NOLOAD) != nullptr;
         });
}

}  // namespace

const Survey& survey_devices() {
  static const Survey survey = may_have_started_a_driver() ? survey_here() : survey_in_a_child();
  return survey;
}

}  // namespace kiln::opencl
