#include "runtime/devices.h"

#include "capi/keeper.h"
#include "capi/status.h"
#include "runtime/disk_cache.h"

namespace kiln::capi {
namespace {

kiln_device_list describe(const DeviceList& list, Keeper& keeper) {
  const auto describe_device = [&](const DeviceInfo& device) {
    return keeper.keep(kiln_device{.kind = keeper.text(device.kind),
                                   .number = device.number,
                                   .name = keeper.text(device.name),
                                   .driver = keeper.text(device.driver),
                                   .target_count = device.targets.size(),
                                   .targets = keeper.texts(device.targets)});
  };
  return {.device_count = list.devices.size(),
          .devices = keeper.array(list.devices, describe_device),
          .absence_count = list.absences.size(),
          .absences = keeper.texts(list.absences)};
}

const kiln_device_list* device_list() {
  static Keeper keeper;
  // The compiler asks OpenCL from a child process, but an application does not expect its library to fork.
  static const kiln_device_list list = describe(runtime::list_devices(runtime::opencl::survey_here), keeper);
  return &list;
}

}  // namespace
}  // namespace kiln::capi

kiln_status kiln_list_devices(const kiln_device_list** list) {
  return kiln::capi::give(list, "list", KILN_INTERNAL_ERROR, kiln::capi::device_list);
}

kiln_status kiln_set_cache_folder(const char* path) {
  return kiln::capi::guarded(KILN_INVALID_ARGUMENT, [&] {
    kiln::runtime::DiskCache::name_folder(kiln::capi::non_null(path, "path"));
  });
}
