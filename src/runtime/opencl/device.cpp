#include "runtime/opencl/device.h"

#include <CL/cl_ext.h>

#include <algorithm>
#include <utility>

#include "runtime/device_choice.h"
#include "support/containers.h"
#include "support/error.h"

namespace kiln::runtime::opencl {
namespace {

template <typename T>
T property(cl_device_id device, cl_device_info name) {
  return query<T>("describe a device", api().clGetDeviceInfo, device, name);
}

/// Reads a limit, and caps it at the most that `Narrow` holds, which is more than any model needs.
template <typename Narrow, typename T>
Narrow limit(cl_device_id device, cl_device_info name) {
  const T value = property<T>(device, name);
  return std::in_range<Narrow>(value) ? static_cast<Narrow>(value) : std::numeric_limits<Narrow>::max();
}

std::array<size_t, 3> max_group_of(cl_device_id device) {
  std::vector<size_t> sides(std::max(3U, property<cl_uint>(device, CL_DEVICE_MAX_WORK_ITEM_DIMENSIONS)), 1);
  check(api().clGetDeviceInfo(device, CL_DEVICE_MAX_WORK_ITEM_SIZES, sides.size() * sizeof(size_t),
                              sides.data(), nullptr),
        "describe a device");
  return {sides[0], sides[1], sides[2]};
}

/// Zero if the device does not say. OpenCL 1.2 tells it only of a kernel that has been built.
int wave_size_of(const Device& device) {
  // CL_DEVICE_PREFERRED_WORK_GROUP_SIZE_MULTIPLE, which the header keeps for OpenCL 3.0.
  constexpr cl_device_info kPreferredMultiple = 0x1067;
  const auto ask = [&](cl_device_info name, auto size) {
    const cl_int status = api().clGetDeviceInfo(device.id, name, sizeof(size), &size, nullptr);
    return status == CL_SUCCESS && size <= kLargestWave ? static_cast<int>(size) : 0;
  };
  if (contains(device.extensions, "cl_nv_device_attribute_query"))
    return ask(CL_DEVICE_WARP_SIZE_NV, cl_uint{});
  if (contains(device.extensions, "cl_amd_device_attribute_query")) {
    return ask(CL_DEVICE_WAVEFRONT_WIDTH_AMD, cl_uint{});
  }
  const auto version = property<std::string>(device.id, CL_DEVICE_VERSION);
  const bool is_older = version.starts_with("OpenCL 1.") || version.starts_with("OpenCL 2.");
  return is_older ? 0 : ask(kPreferredMultiple, size_t{});
}

bool has_int8_dot(const Device& device) {
  return contains(device.extensions, "cl_khr_integer_dot_product") &&
         (property<cl_bitfield>(device.id, CL_DEVICE_INTEGER_DOT_PRODUCT_CAPABILITIES_KHR) &
          CL_DEVICE_INTEGER_DOT_PRODUCT_INPUT_4x8BIT_PACKED_KHR) != 0;
}

Traits traits_of(const Device& device) {
  cl_device_id id = device.id;
  const auto type = property<cl_device_type>(id, CL_DEVICE_TYPE);
  const bool is_cpu = (type & CL_DEVICE_TYPE_CPU) != 0;
  const cl_uint lanes = is_cpu ? property<cl_uint>(id, CL_DEVICE_NATIVE_VECTOR_WIDTH_FLOAT) : 4;
  Traits traits{
      .max_threads = static_cast<int>(
          std::min<size_t>(limit<int, size_t>(id, CL_DEVICE_MAX_WORK_GROUP_SIZE), device.max_group[0])),
      .local_memory = limit<int64_t, cl_ulong>(id, CL_DEVICE_LOCAL_MEM_SIZE),
      .has_half = contains(device.extensions, "cl_khr_fp16"),
      .units = limit<int, cl_uint>(id, CL_DEVICE_MAX_COMPUTE_UNITS),
      .vector_bytes = static_cast<int>(std::clamp(lanes, 4U, 16U) * sizeof(float)),
      .has_fast_local = property<cl_device_local_mem_type>(id, CL_DEVICE_LOCAL_MEM_TYPE) == CL_LOCAL,
      .is_gpu = (type & CL_DEVICE_TYPE_GPU) != 0 && !is_cpu,  // A simulator claims every type.
      .wave_size = wave_size_of(device),
      .has_int8_dot = has_int8_dot(device),
      .has_int64 = property<std::string>(id, CL_DEVICE_PROFILE) != "EMBEDDED_PROFILE" ||
                   contains(device.extensions, "cles_khr_int64"),
  };
  if (property<cl_bool>(id, CL_DEVICE_IMAGE_SUPPORT) != CL_FALSE) {
    traits.max_image_width = limit<int, size_t>(id, CL_DEVICE_IMAGE2D_MAX_WIDTH);
    traits.max_image_height = limit<int, size_t>(id, CL_DEVICE_IMAGE2D_MAX_HEIGHT);
    traits.max_read_images = limit<int, cl_uint>(id, CL_DEVICE_MAX_READ_IMAGE_ARGS);
    traits.max_written_images = limit<int, cl_uint>(id, CL_DEVICE_MAX_WRITE_IMAGE_ARGS);
  }
  return traits;
}

Device describe(cl_platform_id platform, std::string_view platform_name, cl_device_id id) {
  const auto extensions = split_at(' ', property<std::string>(id, CL_DEVICE_EXTENSIONS));
  Device device{
      .platform = platform,
      .id = id,
      .name = property<std::string>(id, CL_DEVICE_NAME),
      .driver = fmt::format("{}, {}, driver {}", platform_name, property<std::string>(id, CL_DEVICE_VERSION),
                            property<std::string>(id, CL_DRIVER_VERSION)),
      .max_group = max_group_of(id),
      .max_allocation = limit<int64_t, cl_ulong>(id, CL_DEVICE_MAX_MEM_ALLOC_SIZE),
      .alignment = std::max(1U, property<cl_uint>(id, CL_DEVICE_MEM_BASE_ADDR_ALIGN) / 8),
      .extensions = {extensions.begin(), extensions.end()},
  };
  device.traits = traits_of(device);
  return device;
}

std::vector<cl_platform_id> all_platforms() {
  cl_uint count = 0;
  const cl_int status = api().clGetPlatformIDs(0, nullptr, &count);
  if (status == CL_PLATFORM_NOT_FOUND_KHR || (status == CL_SUCCESS && count == 0)) {
    fail("there is no OpenCL platform\n  hint: install the GPU's driver, or PoCL to run OpenCL on the CPU");
  }
  check(status, "list its platforms");
  std::vector<cl_platform_id> platforms(count);
  check(api().clGetPlatformIDs(count, platforms.data(), nullptr), "list its platforms");
  return platforms;
}

std::vector<Device> devices_of(cl_platform_id platform) {
  const auto name =
      query<std::string>("name a platform", api().clGetPlatformInfo, platform, CL_PLATFORM_NAME);
  cl_uint count = 0;
  const cl_int status = api().clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 0, nullptr, &count);
  if (status == CL_DEVICE_NOT_FOUND || (status == CL_SUCCESS && count == 0)) {
    fail("the platform '{}' has no device", name);
  }
  const std::string action = fmt::format("list the devices of '{}'", name);
  check(status, action);
  std::vector<cl_device_id> ids(count);
  check(api().clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, count, ids.data(), nullptr), action);
  return map(ids, [&](cl_device_id id) { return describe(platform, name, id); });
}

std::vector<Device> find_devices() {
  std::vector<Device> devices;
  std::vector<std::string> reasons;
  for (cl_platform_id platform : all_platforms()) {
    try {
      append(devices, devices_of(platform));
    } catch (const Error& error) {
      reasons.emplace_back(error.what());  // A driver whose hardware is gone must not hide the others.
    }
  }
  if (devices.empty()) fail("there is no OpenCL device: {}", fmt::join(reasons, "; "));
  const auto is_gpu = [](const Device& device) { return device.traits.is_gpu; };
  return concatenated(filter(devices, is_gpu), filter(devices, std::not_fn(is_gpu)));
}

}  // namespace

int usual_wave_size(std::string_view kind) { return kind == "adreno" ? 64 : 32; }

std::string target_string(std::string_view kind, const Traits& traits) {
  const std::string own = kind == "adreno" ? fmt::format("max_image_width={},max_image_height={}",
                                                         traits.max_image_width, traits.max_image_height)
                                           : fmt::format("vector_bytes={}", traits.vector_bytes);
  std::string text = fmt::format("{}:{},max_threads={},local_memory={},fast_local={:d},units={},fp16={:d}",
                                 kind, own, traits.max_threads, traits.local_memory, traits.has_fast_local,
                                 traits.units, traits.has_half);

  const Traits usual;
  const auto add_if_unusual = [&](std::string_view name, int value, int usual_value) {
    if (value != usual_value) text += fmt::format(",{}={}", name, value);
  };
  if (traits.wave_size != 0) add_if_unusual("wave_size", traits.wave_size, usual_wave_size(kind));
  add_if_unusual("int8_dot", traits.has_int8_dot, usual.has_int8_dot);
  add_if_unusual("int64", traits.has_int64, usual.has_int64);
  if (kind == "adreno") {
    add_if_unusual("max_read_images", traits.max_read_images, usual.max_read_images);
    add_if_unusual("max_written_images", traits.max_written_images, usual.max_written_images);
  }
  return text;
}

const std::vector<Device>& all_devices() {
  static const std::vector<Device> devices = find_devices();
  return devices;
}

const Device& chosen_device() {
  const std::vector<Device>& devices = all_devices();
  return devices[choose_device("OpenCL", map(devices, &Device::name))];
}

}  // namespace kiln::runtime::opencl
