// The primitive that fetches a buffer ahead of its use.
#include "arith/simplify.h"
#include "schedule/footprint.h"
#include "schedule/step.h"
#include "support/containers.h"
#include "support/error.h"

namespace kiln {
namespace {

constexpr int64_t kCacheLine = 64;
constexpr int64_t kMaxUnrolledPrefetches = 16;

/// The element `offset` places into a region, counted as memory lies: whole trailing dimensions run on.
Indices element_in(const std::vector<Span>& region, const Shape& shape, const Expr& offset) {
  size_t first_of_run = region.size() - 1;
  while (first_of_run > 0 && equal(region[first_of_run].extent, shape[first_of_run])) --first_of_run;
  const Shape extents = map(region, &Span::extent);
  const auto split = extents.begin() + static_cast<ptrdiff_t>(first_of_run);
  const Shape rows(extents.begin(), split);
  Indices element = map(region, &Span::min);
  if (is_int(element_count(rows), 1)) {
    element.back() = element.back() + offset;
    return element;
  }
  const Indices within = delinearize(offset, concatenated(rows, {element_count({split, extents.end()})}));
  for (size_t i = 0; i < rows.size(); ++i) element[i] = element[i] + within[i];
  element.back() = element.back() + within.back();
  return element;
}

}  // namespace

void Schedule::prefetch(LoopRef loop, const Tensor& tensor, int64_t distance,
                        std::optional<LoopRef> spread_to) {
  Step step(state_, "prefetch", "prefetch in");
  const Site site = step.take(loop);
  const Buffer buffer = step.take(tensor);
  step.take_text(std::to_string(distance));
  const Site host = spread_to ? step.take(*spread_to) : site;
  step.require_outermost(host);
  if (spread_to && !host.is_under(site.loop())) {
    step.refuse(host.description() + " is not inside it", "spread over a loop inside it");
  }
  if (distance < 0 || distance > (1 << 20)) {
    step.refuse(fmt::format("the distance {} is out of range", distance), "look a few iterations ahead");
  }
  const std::optional<Footprint> footprint = footprint_of(site, buffer);
  // Any other buffer that the loop writes may live inside it, and so have no next iteration.
  const bool is_its_own = contains(buffers_written(site.stmt), buffer) && !state().is_output(buffer);
  if (!footprint || buffer.rank() == 0 || is_its_own) {
    step.refuse(
        fmt::format("it does not use elements of '{}', or it computes them for itself", buffer.name()),
        "prefetch an input, an output, or a tensor that is computed earlier");
  }
  std::vector<Span> region = footprint->region;
  for (Span& span : region) span.min = substitute(span.min, {{site.loop().var, site.loop().var + distance}});

  std::vector<const For*> spread = concatenated(host.loops(), {&host.loop()});
  spread.erase(spread.begin(), spread.begin() + static_cast<ptrdiff_t>(site.ancestors.size()) + 1);
  const Shape trips = map(spread, &For::count);
  const Expr share = simplify(ceil_div(footprint->elements(), element_count(trips)));
  const int64_t line = kCacheLine / size_of(buffer.dtype());
  For fetches{.var = step.new_loop_var("line"), .start = 0, .count = simplify(ceil_div(share, line))};
  const int64_t lines = fetches.count.as_int().value_or(0);
  if (lines > 0 && lines <= kMaxUnrolledPrefetches) fetches.kind = LoopKind::Unrolled;
  const Expr offset = linearize(map(spread, &For::var), trips) * share + fetches.var * line;
  // What is spread over a long stretch would be pushed out of the first level before its use.
  Indices element = map(element_in(region, footprint->shape, offset), simplify);
  element.insert(element.begin(), buffer.rank() - element.size(), int_constant(DType::I64, 0));
  fetches.body = Evaluate{kiln::prefetch(buffer, element, spread_to ? 2 : 1)};
  step.commit(replace(step.body(), host.stmt, with_body(host.loop(), sequence({fetches, host.loop().body}))));
}

}  // namespace kiln
