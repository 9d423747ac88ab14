#include "targets/opencl/survey.h"

#include <algorithm>
#include <sstream>

#include "support/bytes.h"
#include "support/error.h"
#include "support/os/fork.h"
#include "support/os/last_error.h"
#include "support/os/shared_library.h"

namespace kiln::opencl {
namespace {

using runtime::opencl::survey_here;

/// Serializes the survey for the parent process. Each string ends with a zero byte. The reason for absence
/// comes last, so its zero shows that the child did not crash midway.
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

Survey survey_in_a_child() {
  const auto message = call_in_a_child([] { return to_message(survey_here()); });
  if (!message) fail("cannot look for OpenCL devices: {}", last_system_error());
  return from_message(*message);
}

/// Another library may have started one, and a child would then miss its devices.
bool may_have_started_a_driver() {
  return runtime::opencl::is_open() || is_library_loaded("libOpenCL.so.1") ||
         is_library_loaded("libcuda.so.1");
}

}  // namespace

const Survey& survey_devices() {
  static const Survey survey = may_have_started_a_driver() ? survey_here() : survey_in_a_child();
  return survey;
}

}  // namespace kiln::opencl
