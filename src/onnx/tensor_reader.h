#pragma once

#include <filesystem>
#include <map>
#include <optional>
#include <string_view>

#include "kiln/array.h"
#include "onnx/model.h"

namespace kiln::onnx {

/// The type that a TensorProto.DataType stands for.
DType element_type(int64_t code);

/// Empty if it has none.
std::string_view tensor_name(const EncodedTensor& tensor);

/// Decodes the tensors of one model. Data that lies in a file as it would in memory is not copied.
class TensorReader {
 public:
  /// External data lies beside `model_path`.
  TensorReader(Array model_bytes, std::optional<std::filesystem::path> model_path)
      : model_bytes_(std::move(model_bytes)), model_path_(std::move(model_path)) {}

  Array read(const EncodedTensor& tensor);

  /// The file that has the tensor's data, unless the model itself does.
  std::optional<std::filesystem::path> external_path(const EncodedTensor& tensor);

 private:
  struct Contents;

  static Contents decode(const EncodedTensor& tensor);
  Array read_external(const Contents& contents, DType dtype);
  const Array& external_file(std::string_view location);

  Array model_bytes_;
  std::optional<std::filesystem::path> model_path_;
  std::map<std::filesystem::path, Array> external_files_;
};

}  // namespace kiln::onnx
