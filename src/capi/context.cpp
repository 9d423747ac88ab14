// A context of the C interface: one caller's inputs, output buffers and results, and its stream if the model
// has state.
#include <algorithm>

#include "capi/dtype.h"
#include "capi/model.h"
#include "capi/status.h"
#include "kiln/stream.h"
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

/// `role` is "input" or "state", for the error.
Array view_of(std::string_view role, const std::string& name, DType dtype, const int64_t* shape, size_t rank,
              const void* data, size_t byte_size) {
  if (rank != 0) non_null(shape, "shape");
  if (byte_size != 0) non_null(data, "data");
  Array array = Array::view(dtype, {shape, shape + rank}, data);
  if (array.byte_size() != byte_size) {
    fail("{} '{}' has {} bytes, but {}[{}] takes {}", role, name, byte_size, to_string(dtype),
         fmt::join(array.shape(), ", "), array.byte_size());
  }
  return array;
}

kiln_tensor to_tensor(const Array& array) {
  return {to_c(array.dtype()), array.shape().size(), array.shape().data(),
          static_cast<int64_t>(array.byte_size()), array.data()};
}

}  // namespace

struct kiln_context {
 public:
  explicit kiln_context(Model model) : model_(std::move(model)), buffers_(model_.outputs().size()) {
    model_.prepare();
    if (!model_.state().empty()) stream_.emplace(model_);
  }

  /// If the model has no state, this throws the error that making a `Stream` gives.
  Stream& stream() const { return stream_ ? *stream_ : stream_.emplace(model_); }

  kiln_context* forked() const {
    auto twin = std::make_unique<kiln_context>(model_);
    twin->stream_ = stream().fork();
    return twin.release();
  }

  const kiln_tensor* const* state() {
    published_state_ = {};
    const Feeds& values = *published_state_.keep(stream().state());
    return published_state_.array(model_.state(), [&](const StateInfo& state) {
      return published_state_.keep(to_tensor(values.at(state.input.name)));
    });
  }

  void set_state(const int64_t* const* shapes, const void* const* data, const size_t* byte_sizes) {
    Feeds values;
    for (size_t i = 0; i < model_.state().size(); ++i) {
      const PortInfo& port = model_.state()[i].input;
      values.emplace(port.name, view_of("state", port.name, port.dtype, shapes[i], port.shape.size(), data[i],
                                        byte_sizes[i]));
    }
    stream().set_state(values);
  }

  void set_input(const char* name, kiln_dtype dtype, const int64_t* shape, size_t rank, const void* data,
                 size_t byte_size) {
    const PortInfo& port = model_.inputs()[find_port(model_.inputs(), name, "input")];
    feeds_.erase(port.name);
    if (rank != port.shape.size()) fail("the rank {} does not suit the input {}", rank, to_string(port));
    feeds_.emplace(port.name, view_of("input", port.name, from_c(dtype), shape, rank, data, byte_size));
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
    shapes_ =
        map(stream_ ? stream_->output_shapes(feeds_) : model_.output_shapes(feeds_),
            [](const PartialShape& shape) {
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
    if (!stream_) return publish_outputs(model_.run(feeds_, buffers_));
    stream_->run(feeds_, buffers_, [this](const std::vector<Array>& results) { publish_outputs(results); });
  }

  const kiln_tensor* output(const char* name) const {
    const size_t port = find_port(model_.outputs(), name, "output");
    if (tensors_.empty()) fail("there are no outputs until a run or an inference of shapes succeeds");
    return &tensors_[port];
  }

 private:
  /// The outputs are published even if one does not fit its buffer, so that the caller can learn its size.
  void publish_outputs(std::vector<Array> results) {
    results_ = std::move(results);
    tensors_ = map(results_, to_tensor);
    for (size_t i = 0; i < buffers_.size(); ++i) {
      if (buffers_[i].data() == nullptr || results_[i].byte_size() <= buffers_[i].size()) continue;
      fail<BufferTooSmall>("output '{}' has the shape [{}] and takes {} bytes, but its buffer has {}",
                           model_.outputs()[i].name, fmt::join(results_[i].shape(), ", "),
                           results_[i].byte_size(), buffers_[i].size());
    }
  }

  const Model model_;
  mutable std::optional<Stream> stream_;
  Keeper published_state_;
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
  return guarded(KILN_RUN_FAILED, [&] { non_null(context, "context")->run(); });
}

kiln_status kiln_context_get_output(const kiln_context* context, const char* name,
                                    const kiln_tensor** tensor) {
  return give(tensor, "tensor", KILN_INVALID_ARGUMENT,
              [&] { return non_null(context, "context")->output(name); });
}

kiln_status kiln_context_get_length(const kiln_context* context, int64_t* length) {
  return guarded(KILN_INVALID_ARGUMENT,
                 [&] { *non_null(length, "length") = non_null(context, "context")->stream().length(); });
}

kiln_status kiln_context_reset(kiln_context* context) {
  return guarded(KILN_RUN_FAILED, [&] { non_null(context, "context")->stream().reset(); });
}

kiln_status kiln_context_truncate(kiln_context* context, int64_t length) {
  return guarded(KILN_RUN_FAILED, [&] { non_null(context, "context")->stream().truncate(length); });
}

kiln_status kiln_context_fork(const kiln_context* context, kiln_context** fork) {
  return give(fork, "fork", KILN_RUN_FAILED, [&] { return non_null(context, "context")->forked(); });
}

kiln_status kiln_context_get_state(kiln_context* context, const kiln_tensor* const** states) {
  return give(states, "states", KILN_RUN_FAILED, [&] { return non_null(context, "context")->state(); });
}

kiln_status kiln_context_set_state(kiln_context* context, const int64_t* const* shapes,
                                   const void* const* data, const size_t* byte_sizes) {
  return guarded(KILN_INVALID_ARGUMENT, [&] {
    non_null(context, "context")
        ->set_state(non_null(shapes, "shapes"), non_null(data, "data"), non_null(byte_sizes, "byte_sizes"));
  });
}
