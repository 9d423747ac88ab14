#include "runtime/devices.h"

#include "runtime/cpu/architecture.h"
#include "runtime/cpu/features.h"
#include "runtime/cuda/device.h"
#include "runtime/cuda/driver.h"
#include "support/error.h"
#include "support/os/cores.h"

namespace kiln::runtime {
namespace {

void add_cpu(DeviceList& list) {
  const int cores = available_cores();
  list.devices.push_back({.kind = "cpu",
                          .name = fmt::format("this machine, {} core{}", cores, cores == 1 ? "" : "s"),
                          .targets = {host_cpu_target()}});
}

void add_opencl(DeviceList& list, const opencl::Survey& survey) {
  if (survey.devices.empty()) list.absences.push_back(survey.absence);
  for (int number = 0; const auto& [name, driver, traits] : survey.devices) {
    std::vector<std::string> targets = {target_string("opencl", traits)};
    if (traits.max_image_width != 0) {
      opencl::Traits textured = traits;
      textured.has_fast_local = false;  // The texture cache does that job.
      targets.push_back(target_string("adreno", textured));
    }
    list.devices.push_back({"opencl", number++, name, driver, std::move(targets), traits.is_gpu});
  }
}

void add_cuda(DeviceList& list) {
  try {
    const auto version = cuda::driver_version();
    if (!version) {
      list.absences.emplace_back("there is no NVIDIA driver");
      return;
    }
    const std::vector<cuda::Device> devices = cuda::list_devices();
    if (devices.empty()) list.absences.emplace_back("the NVIDIA driver finds no device");
    for (const cuda::Device& device : devices) {
      list.devices.push_back({"cuda",
                              device.ordinal,
                              device.name,
                              "CUDA " + to_string(*version),
                              {target_string(device)},
                              true});
    }
  } catch (const Error& error) {
    list.absences.emplace_back(error.what());
  }
}

}  // namespace

DeviceList list_devices(const std::function<opencl::Survey()>& survey_opencl) {
  DeviceList list;
  add_cpu(list);
  add_cuda(list);
  add_opencl(list, survey_opencl());
  return list;
}

}  // namespace kiln::runtime
