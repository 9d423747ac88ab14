#include "plan/offsets.h"

#include <numeric>

#include "arith/analyzer.h"
#include "arith/simplify.h"
#include "support/containers.h"
#include "support/limits.h"

namespace kiln {
namespace {

/// Each is one more argument of the kernel. Any others stay in its code.
constexpr size_t kMostOpenOffsets = 8;
/// Up to here, an offset leaves an ordinary tensor's indices within 32 bits.
constexpr int64_t kSmallOffset = int64_t{1} << 30;

}  // namespace

OpenOffsets with_open_offsets(Group group, int64_t alignment) {
  Substitution values;
  BufferMap<Buffer> opened;
  for (const Buffer& tensor : concatenated(group.results, group.inputs())) {
    const std::optional<Strides>& strides = tensor->strides;
    if (!strides || values.size() == kMostOpenOffsets) continue;
    const Linear offset = Linear::of(strides->offset);
    const Range range = Analyzer().range(offset);
    if (range.min < 0) continue;

    int64_t unit = std::gcd(alignment, offset.constant());
    for (const Term& term : offset.terms()) unit = std::gcd(unit, term.coefficient);
    const Expr count =
        dim("offset", 0, (range.max <= kSmallOffset ? kSmallOffset : limits::kElements) / unit);
    values.emplace(count, simplify(strides->offset / unit));
    opened.emplace(tensor,
                   edited(tensor, [&](TensorNode& node) { node.strides = {count * unit, strides->steps}; }));
  }
  if (!opened.empty()) {
    group.map_buffers(
        [&](const Buffer& buffer) { return opened.contains(buffer) ? opened.at(buffer) : buffer; });
  }
  return {std::move(group), std::move(values)};
}

}  // namespace kiln
