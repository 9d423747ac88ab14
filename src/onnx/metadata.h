#pragma once

#include <map>
#include <string>

#include "kiln/array.h"

namespace kiln::onnx {

/// What a file says of itself. The texts need not be UTF-8.
struct Metadata {
  std::string producer;
  std::string domain;
  std::string description;
  int64_t version = 0;
  std::string graph_name;
  std::string graph_description;
  std::map<std::string, std::string> properties;
};

Metadata read_metadata(const Array& bytes);

}  // namespace kiln::onnx
