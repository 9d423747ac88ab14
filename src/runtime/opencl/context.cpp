#include "runtime/opencl/context.h"

#include <atomic>
#include <map>
#include <mutex>

#include "runtime/blocks.h"
#include "runtime/opencl/limits.h"
#include "support/containers.h"
#include "support/error.h"

namespace kiln::runtime::opencl {
namespace {

Memory adopt(cl_mem handle) {
  static std::atomic<int64_t> made = 0;
  return {Owned<cl_mem>(handle), ++made};
}

cl_mem_flags flags_for(const std::byte* contents) {
  return contents == nullptr ? CL_MEM_READ_WRITE : CL_MEM_READ_ONLY | CL_MEM_COPY_HOST_PTR;
}

}  // namespace

const Context& Context::of(const Device& device) {
  static std::mutex mutex;
  static std::map<cl_device_id, Context> contexts;
  api();  // After a fork, the mutex may be held for ever.
  const std::scoped_lock lock(mutex);
  if (!contexts.contains(device.id)) contexts.emplace(device.id, Context(device));
  return contexts.at(device.id);
}

Context::Context(const Device& device) : device_(device) {
  std::vector<cl_context_properties> properties = {CL_CONTEXT_PLATFORM,
                                                   reinterpret_cast<cl_context_properties>(device.platform)};
  // At the usual priority, a model makes a phone's screen stutter. Khronos's headers lack these names.
  constexpr cl_context_properties kPriorityHint = 0x40C9;
  constexpr cl_context_properties kLowPriority = 0x40CC;
  if (contains(device.extensions, "cl_qcom_priority_hint"))
    append(properties, std::array{kPriorityHint, kLowPriority});
  properties.push_back(0);
  cl_int status = CL_SUCCESS;
  handle_ = api().clCreateContext(properties.data(), 1, &device.id, nullptr, nullptr, &status);
  check(status, fmt::format("open the device '{}'", device.name));
}

Memory Context::make_buffer(std::string_view purpose, int64_t bytes, const std::byte* contents) const {
  if (bytes == 0) return make_buffer(purpose, 1);
  if (bytes > device_.max_allocation) {
    fail("{} takes {} bytes, and the device '{}' allocates at most {} in one piece", purpose, bytes,
         device_.name, device_.max_allocation);
  }
  cl_int status = CL_SUCCESS;
  cl_mem buffer =
      api().clCreateBuffer(handle_, flags_for(contents), bytes, const_cast<std::byte*>(contents), &status);
  check(status, fmt::format("allocate {} bytes for {}", bytes, purpose));
  return adopt(buffer);
}

int64_t Context::room_for(int64_t bytes, int64_t capacity) const {
  return std::max(bytes, std::min(with_headroom(bytes, capacity), device_.max_allocation));
}

Memory Context::make_sub_buffer(const Memory& whole, int64_t offset, int64_t bytes) const {
  if (offset % device_.alignment != 0) {
    fail("the model has a tensor at the offset {}, and the device '{}' needs a multiple of {}", offset,
         device_.name, device_.alignment);
  }
  const cl_buffer_region region{static_cast<size_t>(offset), static_cast<size_t>(bytes)};
  cl_int status = CL_SUCCESS;
  cl_mem part = api().clCreateSubBuffer(whole.handle.get(), CL_MEM_READ_WRITE, CL_BUFFER_CREATE_TYPE_REGION,
                                        &region, &status);
  check(status, "place a tensor in the arena");
  return adopt(part);
}

Memory Context::make_image(DType dtype, int64_t width, int64_t height, const std::byte* contents) const {
  if (width <= 0 || height <= 0) return make_image(dtype, 1, 1);
  check_image_fits(device_, width, height);
  const cl_image_format format{CL_RGBA,
                               static_cast<cl_channel_type>(dtype == DType::F16 ? CL_HALF_FLOAT : CL_FLOAT)};
  const cl_image_desc shape{.image_type = CL_MEM_OBJECT_IMAGE2D,
                            .image_width = static_cast<size_t>(width),
                            .image_height = static_cast<size_t>(height)};
  cl_int status = CL_SUCCESS;
  cl_mem image = api().clCreateImage(handle_, flags_for(contents), &format, &shape,
                                     const_cast<std::byte*>(contents), &status);
  check(status, fmt::format("allocate a {} image of {} x {}", to_string(dtype), width, height));
  return adopt(image);
}

Owned<cl_command_queue> Context::make_queue(bool is_timed) const {
  cl_int status = CL_SUCCESS;
  Owned<cl_command_queue> queue(
      api().clCreateCommandQueue(handle_, device_.id, is_timed ? CL_QUEUE_PROFILING_ENABLE : 0, &status));
  check(status, "make a command queue");
  return queue;
}

}  // namespace kiln::runtime::opencl
