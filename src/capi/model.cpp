#include "capi/model.h"

#include <algorithm>

#include "capi/dtype.h"
#include "capi/status.h"
#include "support/mapped_file.h"
#include "support/memory.h"
#include "support/os/input_file.h"

namespace kiln::capi {
namespace {

int64_t fixed_extent(const PortExtent& extent) {
  const auto* const size = std::get_if<int64_t>(&extent);
  return size != nullptr ? *size : int64_t{KILN_UNKNOWN};
}

std::string extent_text(const PortExtent& extent) {
  return std::visit([](const auto& size) { return fmt::format("{}", size); }, extent);
}

kiln_model_info describe(const Model& model, Keeper& keeper) {
  const auto describe_port = [&](const PortInfo& port) {
    return keeper.keep(kiln_port{.name = keeper.text(port.name),
                                 .dtype = to_c(port.dtype),
                                 .rank = port.shape.size(),
                                 .shape = keeper.array(port.shape, fixed_extent),
                                 .shape_text = keeper.texts(map(port.shape, extent_text))});
  };
  const auto describe_dim = [&](const DimInfo& dim) {
    return keeper.keep(kiln_dim{keeper.text(dim.name), dim.min, dim.max});
  };
  const std::vector<DimInfo> dims = model.dims();
  return {.target = keeper.text(model.target()),
          .input_count = model.inputs().size(),
          .inputs = keeper.array(model.inputs(), describe_port),
          .output_count = model.outputs().size(),
          .outputs = keeper.array(model.outputs(), describe_port),
          .dim_count = dims.size(),
          .dims = keeper.array(dims, describe_dim),
          .state_count = model.state().size(),
          .states = keeper.array(map(model.state(), &StateInfo::input), describe_port)};
}

Array view_of(const void* bytes, size_t size) {
  if (size > PTRDIFF_MAX) fail<ArgumentError>("no model has {} bytes", size);
  return Array::view(DType::U8, {static_cast<int64_t>(size)}, non_null(bytes, "bytes"));
}

/// Reading and parsing are separate steps, because their failures have different statuses.
kiln_status load_with(Array (*open)(const std::filesystem::path&), const char* path, int threads,
                      kiln_model** model) {
  Array file;
  const kiln_status reading = give(model, "model", KILN_CANNOT_READ, [&] {
    file = open(non_null(path, "path"));
    return nullptr;
  });
  if (reading != KILN_OK) return reading;
  return give(model, "model", KILN_INVALID_MODEL, [&] {
    try {
      return new kiln_model(Model::from_bytes(file, threads));
    } catch (const Error&) {
      rethrow_with_context(path);
    }
  });
}

}  // namespace
}  // namespace kiln::capi

using namespace kiln;
using namespace kiln::capi;

kiln_model::kiln_model(Model loaded) : model(std::move(loaded)), info(describe(model, keeper)) {}

const char* kiln_version() { return KILN_VERSION; }

kiln_status kiln_model_load(const char* path, int threads, kiln_model** model) {
  return load_with(read_file, path, threads, model);
}

kiln_status kiln_model_load_shared(const char* path, int threads, kiln_model** model) {
  return load_with(map_file, path, threads, model);
}

kiln_status kiln_model_load_memory(const void* bytes, size_t size, int threads, kiln_model** model) {
  return give(model, "model", KILN_INVALID_MODEL, [&] {
    const Array given = view_of(bytes, size);
    const Array copy(DType::U8, given.shape());
    std::copy_n(given.data(), size, copy.data());
    return new kiln_model(Model::from_bytes(copy, threads));
  });
}

kiln_status kiln_model_borrow_memory(const void* bytes, size_t size, int threads, kiln_model** model) {
  return give(model, "model", KILN_INVALID_MODEL, [&] {
    if (reinterpret_cast<uintptr_t>(bytes) % kAlignment != 0) {
      fail<ArgumentError>(
          "a borrowed model must start at a multiple of {} bytes\n  hint: kiln_model_load_memory copies it",
          kAlignment);
    }
    return new kiln_model(Model::from_bytes(view_of(bytes, size), threads));
  });
}

kiln_status kiln_model_describe(const kiln_model* model, const kiln_model_info** info) {
  return give(info, "info", KILN_INVALID_ARGUMENT, [&] { return &non_null(model, "model")->info; });
}

void kiln_model_free(kiln_model* model) { delete model; }
