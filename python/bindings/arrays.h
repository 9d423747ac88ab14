#pragma once

#include <string_view>

#include "bindings/bindings.h"
#include "kiln/array.h"
#include "kiln/model.h"

namespace kiln::python {

/// A NumPy array or scalar, or a DLPack tensor. It is shared if it is dense, and copied if not; its type
/// never changes. `name` is the input's, for errors.
Array to_array(nb::handle value, std::string_view name);

/// A mapping from names to what `to_array` takes.
Feeds to_feeds(nb::handle mapping);

/// A NumPy array that shares the data.
nb::object to_numpy(Array array);

}  // namespace kiln::python
