// Parses an `opencl` or `adreno` target string. An attribute that is given always wins. The others come from
// the device, or for `adreno` from a typical phone, lowered to what a device at hand allows.
#include "targets/opencl/machine.h"

#include <bit>

#include "runtime/backend.h"
#include "runtime/device_choice.h"
#include "support/containers.h"
#include "support/error.h"
#include "targets/opencl/survey.h"
#include "targets/target_string.h"

namespace kiln::opencl {
namespace {

using runtime::opencl::Traits;

constexpr Traits kPhone = {.max_threads = 256,
                           .local_memory = 16 << 10,
                           .max_image_width = 16384,
                           .max_image_height = 16384,
                           .has_half = true,
                           .units = 2,
                           .vector_bytes = 16};

std::optional<Traits> device_at_hand() {
  const auto& devices = survey_devices().devices;
  if (devices.empty()) return std::nullopt;
  return devices[runtime::choose_device("OpenCL", map(devices, &Survey::Device::name))].traits;
}

std::vector<std::string_view> missing(const TargetAttributes& given,
                                      std::initializer_list<std::string_view> names) {
  return filter(names, [&](std::string_view name) { return !given.text(name); });
}

Traits adreno_defaults(const TargetAttributes& given) {
  Traits phone = kPhone;
  if (missing(given, {"max_image_width", "max_image_height", "max_threads", "local_memory"}).empty()) {
    return phone;
  }
  const auto device = device_at_hand();
  // A device without images cannot run the model, so its limits say nothing.
  if (!device || device->max_image_width == 0) return phone;
  phone.max_threads = std::min(phone.max_threads, device->max_threads);
  phone.local_memory = std::min(phone.local_memory, device->local_memory);
  phone.max_image_width = std::min(phone.max_image_width, device->max_image_width);
  phone.max_image_height = std::min(phone.max_image_height, device->max_image_height);
  phone.max_read_images = std::min(phone.max_read_images, device->max_read_images);
  phone.max_written_images = std::min(phone.max_written_images, device->max_written_images);
  phone.has_int64 = device->has_int64;
  return phone;
}

Traits opencl_defaults(const std::vector<std::string_view>& absent) {
  if (absent.empty()) return {};
  auto device = device_at_hand();
  if (!device) {
    fail(
        "the target opencl reads {} from the device, but {}\n"
        "  hint: to compile for another machine, use the target that 'kiln devices' prints there",
        fmt::join(absent, ", "), survey_devices().absence);
  }
  device->max_image_width = device->max_image_height = 0;
  return *device;
}

Traits overridden(const Traits& usual, const TargetAttributes& given) {
  return {.max_threads = given.count("max_threads").value_or(usual.max_threads),
          .local_memory = given.bytes("local_memory", 1024).value_or(usual.local_memory),
          .max_image_width = given.count("max_image_width").value_or(usual.max_image_width),
          .max_image_height = given.count("max_image_height").value_or(usual.max_image_height),
          .has_half = given.flag("fp16").value_or(usual.has_half),
          .units = given.count("units").value_or(usual.units),
          .vector_bytes = given.count("vector_bytes", 16, 64).value_or(usual.vector_bytes),
          .has_fast_local = given.flag("fast_local").value_or(usual.has_fast_local),
          .wave_size = given.count("wave_size", 1, runtime::opencl::kLargestWave).value_or(usual.wave_size),
          .has_int8_dot = given.flag("int8_dot").value_or(usual.has_int8_dot),
          .has_int64 = given.flag("int64").value_or(usual.has_int64),
          .max_read_images = given.count("max_read_images").value_or(usual.max_read_images),
          .max_written_images = given.count("max_written_images").value_or(usual.max_written_images)};
}

Traits parse_adreno(std::string_view text) {
  const TargetAttributes given(
      text, {"max_image_width", "max_image_height", "max_threads", "local_memory", "fast_local", "units",
             "fp16", "wave_size", "int8_dot", "int64", "max_read_images", "max_written_images"});
  return overridden(adreno_defaults(given), given);
}

Traits parse_opencl(std::string_view text) {
  const TargetAttributes given(text, {"vector_bytes", "max_threads", "local_memory", "fast_local", "units",
                                      "fp16", "wave_size", "int8_dot", "int64"});
  // A string that has these means the same on every machine: the rest then have their usual values.
  const auto absent =
      missing(given, {"vector_bytes", "max_threads", "local_memory", "fast_local", "units", "fp16"});
  const Traits traits = overridden(opencl_defaults(absent), given);
  if (!std::has_single_bit(static_cast<unsigned>(traits.vector_bytes))) {
    fail("the target attribute vector_bytes is 16, 32 or 64, not '{}'", traits.vector_bytes);
  }
  return traits;
}

}  // namespace

Machine parse_machine(std::string_view text) {
  const std::string_view kind = runtime::target_kind(text);
  KILN_ASSERT(kind == "opencl" || kind == "adreno");
  const Traits traits = kind == "adreno" ? parse_adreno(text) : parse_opencl(text);

  Machine machine{.has_half = traits.has_half, .has_int64 = traits.has_int64};
  TargetInfo& info = machine.info;
  info.name = target_string(kind, traits);
  info.is_gpu = true;
  info.vector_bytes = traits.vector_bytes;
  info.vector_registers = traits.vector_bytes == 64 ? 32 : 16;
  info.max_threads = traits.max_threads;
  info.shared_bytes = traits.local_memory;
  info.has_fast_shared = traits.has_fast_local;
  info.compute_units = traits.units;
  info.warp_size = 1;
  info.wave_size = traits.wave_size != 0 ? traits.wave_size : runtime::opencl::usual_wave_size(kind);
  if (traits.has_int8_dot) {
    info.dot_instructions = {{"dot_4_u8", DType::U8, DType::I8, DType::I32, 1, 1, 4},
                             {"dot_4_s8", DType::I8, DType::I8, DType::I32, 1, 1, 4}};
  }
  info.has_images = kind == "adreno";
  info.max_image_width = traits.max_image_width;
  info.max_image_height = traits.max_image_height;
  if (info.has_images) {
    info.max_read_images = traits.max_read_images;
    info.max_written_images = traits.max_written_images;
  }
  return machine;
}

}  // namespace kiln::opencl
