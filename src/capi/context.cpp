#include <algorithm>

#include "capi/dtype.h"
#include "capi/model.h"
#include "capi/status.h"
#include "support/integer.h"

using namespace kiln;
using namespace kiln::capi;

namespace {

size_t find_port(const std::vector<PortInfo>& ports, const char* name, const char* kind) {
  const auto port = std::ranges::find(ports, std::string_view(non_null(name, "name")), &PortInfo::name);
  if (port != ports.end()) return port - ports.begin();
  if (ports.empty()) fail("the model has no {} '{}', nor any other", kind, name);
  fail("the model has no {} '{}'; it has '{}'", kind, name, fmt::join(map(ports, &PortInfo::name), "', '"));
}

int64_t known_bytes(DType dtype, const std::vector<int64_t>& shape) {
  if (contains(shape, int64_t{KILN_UNKNOWN})) return KILN_UNKNOWN;
  return checked_mul(checked_product(shape), size_of(dtype));
}

}  // namespace

struct kiln_context {
 public:
  explicit kiln_context(Model model) : model_(std::move(model)), buffers_(model_.outputs().size()) {
    model_.prepare();
  }

  void set_input(const char* name, kiln_dtype dtype, const int64_t* shape, size_t rank, const void* data,
                 size_t byte_size) {
    const PortInfo& port = model_.inputs()[find_port(model_.inputs(), name, "input")];
    feeds_.erase(port.name);
    if (rank != port.shape.size()) fail("the rank {} does not suit the input {}", rank, to_string(port));
    if (rank != 0) non_null(shape, "shape");
    if (byte_size != 0) non_null(data, "data");
    Array input = Array::view(from_c(dtype), {shape, shape + rank}, data);
    if (input.byte_size() != byte_size) {
      fail("input '{}' has {} bytes, but {}[{}] takes {}", name, byte_size, to_string(input.dtype()),
           fmt::join(input.shape(), ", "), input.byte_size());
    }
    feeds_.emplace(port.name, std::move(input));
  }

  void set_output(const char* name, void* buffer, size_t capacity) {
    std::span<std::byte>& bound = buffers_[find_port(model_.outputs(), name, "output")];
    bound = {};
    if (capacity != 0) non_null(buffer, "buffer");
    if (capacity > PTRDIFF_MAX) fail("no buffer has {} bytes", capacity);
    bound = {static_cast<std::byte*>(buffer), capacity};
  }

  void infer_shapes() {
    tensors_.clear();
    shapes_ = map(model_.output_shapes(feeds_), [](const PartialShape& shape) {
      return map(shape, [](std::optional<int64_t> extent) { return extent.value_or(KILN_UNKNOWN); });
    });
    std::vector<kiln_tensor> tensors;
    for (size_t i = 0; i < shapes_.size(); ++i) {
      const DType dtype = model_.outputs()[i].dtype;
      tensors.push_back({to_c(dtype), shapes_[i].size(), shapes_[i].data(), known_bytes(dtype, shapes_[i])});
    }
    tensors_ = std::move(tensors);
  }

  void run() {
    tensors_.clear();
    results_ = model_.run(feeds_, buffers_);
    tensors_ = map(results_, [](const Array& result) {
      return kiln_tensor{to_c(result.dtype()), result.shape().size(), result.shape().data(),
                         static_cast<int64_t>(result.byte_size()), result.data()};
    });
  }

  void check_results_fit() const {
    for (size_t i = 0; i < buffers_.size(); ++i) {
      if (buffers_[i].data() == nullptr || results_[i].byte_size() <= buffers_[i].size()) continue;
      fail("output '{}' has the shape [{}] and takes {} bytes, but its buffer has {}",
           model_.outputs()[i].name, fmt::join(results_[i].shape(), ", "), results_[i].byte_size(),
           buffers_[i].size());
    }
  }

  const kiln_tensor* output(const char* name) const {
    const size_t port = find_port(model_.outputs(), name, "output");
    if (tensors_.empty()) fail("there are no outputs until a run or an inference of shapes succeeds");
    return &tensors_[port];
  }

 private:
  const Model model_;
  Feeds feeds_;
  std::vector<std::span<std::byte>> buffers_;

  /// What the caller sees, which points into one of the two below.
  std::vector<kiln_tensor> tensors_;
  std::vector<Array> results_;
  std::vector<std::vector<int64_t>> shapes_;
};

kiln_status kiln_context_create(const kiln_model* model, kiln_context** context) {
  return give(context, "context", KILN_CANNOT_RUN_HERE,
              [&] { return new kiln_context(non_null(model, "model")->model); });
}

void kiln_context_free(kiln_context* context) { delete context; }

kiln_status kiln_context_set_input(kiln_context* context, const char* name, kiln_dtype dtype,
                                   const int64_t* shape, size_t rank, const void* data, size_t byte_size) {
  return guarded(KILN_INVALID_ARGUMENT,
                 [&] { non_null(context, "context")->set_input(name, dtype, shape, rank, data, byte_size); });
}

kiln_status kiln_context_set_output(kiln_context* context, const char* name, void* buffer, size_t capacity) {
  return guarded(KILN_INVALID_ARGUMENT,
                 [&] { non_null(context, "context")->set_output(name, buffer, capacity); });
}

kiln_status kiln_context_infer_shapes(kiln_context* context) {
  return guarded(KILN_INVALID_ARGUMENT, [&] { non_null(context, "context")->infer_shapes(); });
}

kiln_status kiln_context_run(kiln_context* context) {
  const kiln_status running = guarded(KILN_RUN_FAILED, [&] { non_null(context, "context")->run(); });
  if (running != KILN_OK) return running;
  return guarded(KILN_BUFFER_TOO_SMALL, [&] { context->check_results_fit(); });
}

kiln_status kiln_context_get_output(const kiln_context* context, const char* name,
                                    const kiln_tensor** tensor) {
  return give(tensor, "tensor", KILN_INVALID_ARGUMENT,
              [&] { return non_null(context, "context")->output(name); });
}
