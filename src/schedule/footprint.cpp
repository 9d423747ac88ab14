#include "schedule/footprint.h"

#include "arith/typical.h"
#include "support/containers.h"

namespace kiln {

Expr Footprint::elements() const { return element_count(map(region, &Span::extent)); }

std::optional<Footprint> footprint_of(const Site& loop, const Buffer& buffer) {
  std::vector<Access> uses = filter(accesses_of(loop.loop().body, buffer),
                                    [](const Access& use) { return use.kind != Access::Kind::Prefetch; });
  if (uses.empty()) return std::nullopt;
  Analyzer analyzer = loop.context();
  analyzer.bind(loop.loop());
  const Footprint own{buffer.shape(), region_of(uses, analyzer)};
  if (buffer.rank() < 3 || !buffer->alignments.empty()) return own;

  // A tile of fused loops runs on from one row of an image to the next, and is a box only this way.
  const Shape rows(buffer.shape().begin(), buffer.shape().end() - 1);
  const Buffer matrix =
      make_buffer(buffer.name(), buffer.dtype(), {element_count(rows), buffer.shape().back()});
  for (Access& use : uses) {
    use.buffer = matrix;
    use.indices = {linearize({use.indices.begin(), use.indices.end() - 1}, rows), use.indices.back()};
  }
  const Footprint joined{matrix.shape(), region_of(uses, analyzer)};
  return typical(joined.elements()) < typical(own.elements()) ? joined : own;
}

}  // namespace kiln
