#pragma once

#include <nanobind/stl/string.h>
#include <nanobind/stl/variant.h>

#include <string>
#include <variant>
#include <vector>

#include "bindings/bindings.h"
#include "kiln/schedule.h"
#include "support/containers.h"

namespace kiln::python {

/// A handle as Python holds it: with its name, which no step changes, so that it can print itself.
template <typename Ref>
struct Named {
  Ref ref;
  std::string name;
};

using LoopHandle = Named<LoopRef>;
using BlockHandle = Named<BlockRef>;

template <typename Ref>
Named<Ref> named(const Schedule& s, Ref ref) {
  return {ref, s.describe(ref).name};
}

template <typename Ref>
std::vector<Named<Ref>> named(const Schedule& s, const std::vector<Ref>& refs) {
  return map(refs, [&](Ref ref) { return named(s, ref); });
}

/// Wherever a block is wanted, its name will do.
using BlockOrName = std::variant<BlockHandle, std::string>;

inline BlockRef resolve(const Schedule& s, const BlockOrName& block) {
  const auto* handle = std::get_if<BlockHandle>(&block);
  return handle != nullptr ? handle->ref : s.get_block(std::get<std::string>(block));
}

}  // namespace kiln::python
