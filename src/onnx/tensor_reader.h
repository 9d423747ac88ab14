#pragma once

#include <filesystem>
#include <map>
#include <optional>
#include <string_view>

#include "kiln/array.h"
#include "onnx/model.h"

namespace kiln::onnx {

/// The TensorProto.DataType of text, which Kiln lacks.
inline constexpr int64_t kStringType = 8;

/// The type that a TensorProto.DataType stands for.
DType element_type(int64_t code);

/// A tensor itself, or the values and the indices of a sparse one.
std::vector<EncodedTensor> dense_parts(const EncodedTensor& tensor);

/// Its TensorProto.DataType.
int64_t type_code(const EncodedTensor& tensor);

/// Empty if it has none.
std::string_view tensor_name(const EncodedTensor& tensor);

/// The file that has a dense tensor's data, as a path from the model's folder, unless the model itself has
/// it.
std::optional<std::filesystem::path> external_name(const EncodedTensor& tensor);

/// The contents of a model's external files, by such names.
using ExternalData = std::map<std::filesystem::path, Array>;

/// Decodes the tensors of one model. Data that lies in a file as it would in memory is not copied.
class TensorReader {
 public:
  /// External data is taken from `held`, or without that from the files beside `model_path`.
  TensorReader(Array model_bytes, std::optional<std::filesystem::path> model_path,
               const ExternalData* held = nullptr)
      : model_bytes_(std::move(model_bytes)), model_path_(std::move(model_path)), held_(held) {}

  /// A fault in the tensor or in its file is a `MalformedModelError`.
  Array read(const EncodedTensor& tensor);

 private:
  struct Contents;

  static Contents decode(const EncodedTensor& tensor);
  Array read_sparse(const EncodedTensor& tensor);
  Array read_external(const Contents& contents, DType dtype);
  Array external_bytes(const std::filesystem::path& name, size_t offset, size_t length);

  Array model_bytes_;
  std::optional<std::filesystem::path> model_path_;
  const ExternalData* held_;
  /// Where each external file that has been asked for really lies.
  std::map<std::filesystem::path, std::filesystem::path> external_files_;
};

}  // namespace kiln::onnx
