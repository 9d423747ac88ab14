#include "tuner/machine.h"

#include "kiln/devices.h"
#include "records/answers.h"
#include "runtime/backend.h"
#include "runtime/cpu/architecture.h"
#include "runtime/cpu/features.h"
#include "runtime/opencl/api.h"
#include "support/bytes.h"
#include "support/containers.h"
#include "support/digest.h"
#include "support/environment.h"
#include "support/error.h"
#include "support/os/command.h"
#include "support/os/file_lock.h"
#include "support/os/ids.h"
#include "support/os/shared_library.h"
#include "support/progress.h"
#include "targets/cpu/machine.h"
#include "tuner/referee.h"

namespace kiln::tuner {
namespace {

using runtime::target_kind;

/// Locks a device for timing, among one user's tuners. Each CUDA device has its own lock. OpenCL shares the
/// CPU's, since an OpenCL device may be the CPU.
FileLock lock_device(std::string_view target, const std::string& device) {
  std::string name = fmt::format("kiln-tuning-{}", user_id());
  if (target_kind(target) == "cuda") {
    const std::string chosen = device.empty() ? environment_variable("KILN_DEVICE") : device;
    const std::string gpu =
        environment_variable("CUDA_VISIBLE_DEVICES") + " " + (chosen.empty() ? "0" : chosen);
    name += "-" + digest(bytes_of(gpu)).substr(0, 8);
  }
  return FileLock(name);
}

std::string in_a_child(const Job& job, FunctionRef<std::string()> look) {
  if (target_kind(job.options.target) == "cpu" || !can_fork_for(job.options.target)) return look();
  return Child(job.fork, [&](const std::string&) { return look(); }).ask({});
}

/// An older level of the same processor is timed as well as its own, so only the caches must be equal.
bool is_like_this_cpu(const std::string& target) {
  const cpu::Machine wanted = cpu::parse_machine(target);
  const runtime::Architecture& host = runtime::host_architecture();
  const auto [l1, l2] = runtime::host_caches();
  return wanted.arch.family == host.family && wanted.info.l1_bytes == l1 && wanted.info.l2_bytes == l2 &&
         std::ranges::all_of(concatenated(wanted.arch.features, wanted.extensions),
                             [](const auto& name) { return contains(runtime::host_cpu_features(), name); });
}

}  // namespace

std::vector<Result> ThisMachine::play(const std::vector<Match>& matches) {
  const FileLock lock = lock_device(job_.options.target, device_);
  return map(matches, [&](const Match& match) { return play_one(match); });
}

/// The champion goes first by itself, so that a crash or a hang after that is the challenger's.
Result ThisMachine::play_one(const Match& match) {
  if (!match.challenger) return ask(match);
  Result crowning = ask({match.champion});
  if (crowning.failure) return crowning;
  return ask(match);
}

Result ThisMachine::ask(const Match& match) {
  if (!child_) {
    std::optional<Referee> referee;  // Only the child, which never returns from here, has one.
    child_.emplace(job_.fork, [&](const std::string& question) {
      if (!referee) {
        set_environment_variable("KILN_CACHE", "off");
        if (!device_.empty()) set_environment_variable("KILN_DEVICE", device_);
        referee.emplace(job_);
      }
      return encode(referee->play(decode_match(question)));
    });
  }
  Result result;
  try {
    result = decode_result(child_->ask(encode(match), match.time_limit));
  } catch (const ChildLost& loss) {
    result.failure = {.reason = loss.what(), .is_champions = !match.challenger};
  }
  // A kernel that has run wild may have damaged anything, and an error on a GPU may stick.
  if (result.failure && result.failure->culprit.empty()) child_.reset();
  return result;
}

bool can_fork_for(std::string_view target) {
  if (target_kind(target) == "cpu") return true;
  if (target_kind(target) == "cuda") return !is_library_loaded("libcuda.so.1");
  return !runtime::opencl::is_open() && !is_library_loaded("libOpenCL.so.1");
}

std::string resolve_target(const Job& job) {
  return in_a_child(
      job, [&] { return resolved_target(make_target(job.options.target, job.options.precision)->info()); });
}

std::string find_device(const Job& job) {
  const std::string& target = job.options.target;
  if (target_kind(target) == "cpu") {
    if (!is_like_this_cpu(target)) fail("it is {}", runtime::host_cpu_target());
    return {};
  }
  return in_a_child(job, [&] {
    std::vector<std::string> others;
    for (const DeviceInfo& device : list_devices().devices) {
      // A string may leave out the attributes that records ignore, as those of earlier releases do.
      if (contains(device.targets, target) || contains(map(device.targets, tuning_target), target))
        return std::to_string(device.number);
      append(others, device.targets);
    }
    fail("it has {}", fmt::join(others, " and "));
  });
}

}  // namespace kiln::tuner
