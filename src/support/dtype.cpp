#include "support/dtype.h"

#include "support/containers.h"
#include "support/error.h"

namespace kiln {

static_assert(std::ranges::all_of(kTypes, [](const TypeTraits& row) { return &traits(row.dtype) == &row; }));

DType parse_dtype(std::string_view name) {
  if (const auto dtype = find_dtype(&TypeTraits::name, name)) return *dtype;
  fail("'{}' is not an element type; the types are {}", name,
       fmt::join(map(kTypes, &TypeTraits::name), ", "));
}

}  // namespace kiln
