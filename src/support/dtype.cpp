#include "kiln/dtype.h"

#include <array>

#include "support/containers.h"
#include "support/error.h"

namespace kiln {
namespace {

struct Description {
  std::string_view name;
  int size;
};

constexpr std::array<Description, 12> kTypes = {{
    {"bool", 1},
    {"int8", 1},
    {"int16", 2},
    {"int32", 4},
    {"int64", 8},
    {"uint8", 1},
    {"uint16", 2},
    {"uint32", 4},
    {"uint64", 8},
    {"float16", 2},
    {"float32", 4},
    {"float64", 8},
}};

}  // namespace

std::string_view to_string(DType dtype) { return kTypes.at(static_cast<size_t>(dtype)).name; }

int size_of(DType dtype) { return kTypes.at(static_cast<size_t>(dtype)).size; }

DType parse_dtype(std::string_view name) {
  for (size_t i = 0; i < kTypes.size(); ++i) {
    if (kTypes[i].name == name) return static_cast<DType>(i);
  }
  fail("'{}' is not an element type; the types are {}", name,
       fmt::join(map(kTypes, &Description::name), ", "));
}

}  // namespace kiln
