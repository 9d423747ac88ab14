// The primitive that fetches a buffer ahead of its use.
#include <numeric>

#include "arith/simplify.h"
#include "schedule/footprint.h"
#include "schedule/step.h"
#include "support/containers.h"
#include "support/error.h"
#include "support/integer.h"

namespace kiln {
namespace {

constexpr int64_t kCacheLine = 64;
constexpr int64_t kMaxUnrolledPrefetches = 16;
/// A trip affords this many prefetches, even if it has only one line to fetch.
constexpr int64_t kFewStreams = 4;

/// The element `offset` places into a region, counted as memory lies: whole trailing dimensions run on.
Indices element_in(const std::vector<Span>& region, const Shape& shape, const Expr& offset) {
  size_t first_of_run = region.size() - 1;
  while (first_of_run > 0 && equal(region[first_of_run].extent, shape[first_of_run])) --first_of_run;
  const Shape extents = map(region, &Span::extent);
  const auto split = extents.begin() + static_cast<ptrdiff_t>(first_of_run);
  // Leading dimensions of one element would only cost the hot loop a division.
  const auto first_row =
      std::find_if(extents.begin(), split, [](const Expr& extent) { return !is_int(extent, 1); });
  const Shape rows(first_row, split);
  Indices element = map(region, &Span::min);
  const Indices within = delinearize(offset, concatenated(rows, {element_count({split, extents.end()})}));
  const auto moved = element.begin() + (first_row - extents.begin());
  std::transform(within.begin(), within.end() - 1, moved, moved, std::plus());
  element.back() = element.back() + within.back();
  return element;
}

/// Memory serves several streams, each in pages of its own, half again as fast as one. So a long run is
/// fetched from several places at once, and many long rows in several bands.
int64_t streams_for(const Footprint& footprint, DType dtype) {
  constexpr int64_t kMostStreams = 8;
  constexpr int64_t kShortestStream = 6 << 10;
  constexpr int64_t kManyRows = 32;
  const auto is_whole = [&](size_t axis) {
    return equal(footprint.region[axis].extent, footprint.shape[axis]);
  };
  size_t first = 0;
  while (first + 1 < footprint.region.size() && is_int(footprint.region[first].extent, 1)) ++first;
  const int64_t bytes = footprint.elements().as_int().value_or(0) * size_of(dtype);
  const int64_t streams = std::clamp<int64_t>(bytes / kShortestStream, 1, kMostStreams);
  bool is_one_run = true;
  for (size_t axis = first + 1; axis < footprint.region.size(); ++axis) is_one_run &= is_whole(axis);
  if (is_one_run) return streams;
  const int64_t rows = footprint.region[first].extent.as_int().value_or(1);
  return rows >= kManyRows ? std::gcd(rows, streams) : 1;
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

  // Each trip of the loops down to the host fetches an equal share of the region.
  std::vector<const For*> spread = concatenated(host.loops(), {&host.loop()});
  spread.erase(spread.begin(), spread.begin() + static_cast<ptrdiff_t>(site.ancestors.size()) + 1);
  const Shape trips = map(spread, &For::count);
  const int64_t line = kCacheLine / size_of(buffer.dtype());
  const auto share_among = [&](const Shape& counts) {
    return simplify(ceil_div(footprint->elements(), element_count(counts)));
  };
  Expr share = share_among(trips);
  For fetches{.var = step.new_loop_var("line"), .start = 0, .count = simplify(ceil_div(share, line))};
  if (!is_const(share) && is_const(footprint->elements())) {
    // A loop of open length would cost each step more than fetching some lines twice does. So there are as
    // many as two trips of each open loop would need.
    const Shape few = map(trips, [](const Expr& count) { return is_const(count) ? count : Expr(2); });
    fetches.count = simplify(ceil_div(share_among(few), line));
    share = simplify(min(share, fetches.count * line));
  }
  const int64_t lines = fetches.count.as_int().value_or(0);
  // With less than a line to fetch in a trip, memory keeps up anyway, and one stream is enough.
  const Expr fills_a_line = simplify(share >= line);
  const int64_t streams =
      spread_to && lines > 0 && !is_false(fills_a_line)
          ? std::min(std::max(lines, kFewStreams), streams_for(*footprint, buffer.dtype()))
          : 1;
  if (lines > 0) fetches.count = round_up(lines, streams);
  if (lines > 0 && lines <= kMaxUnrolledPrefetches) fetches.kind = LoopKind::Unrolled;
  // The streams start `gap` apart, each moves on by `advance` in a trip, and the fetches take them in turn.
  const Expr gap = select(fills_a_line, ceil_div(footprint->elements(), streams), 0);
  const Expr advance = streams == 1 ? share : select(fills_a_line, ceil_div(share, streams), share);
  const Expr offset = fetches.var % streams * gap + linearize(map(spread, &For::var), trips) * advance +
                      fetches.var / streams * line;
  Indices element = map(element_in(region, footprint->shape, offset), simplify);
  element.insert(element.begin(), buffer.rank() - element.size(), int_constant(DType::I64, 0));
  // What is spread over a long stretch would be pushed out of the first level before its use.
  const int cache_level = spread_to ? 2 : 1;
  fetches.body = Evaluate{kiln::prefetch(buffer, element, cache_level)};
  step.commit(replace(step.body(), host.stmt, with_body(host.loop(), sequence({fetches, host.loop().body}))));
}

}  // namespace kiln
