#include "graph/winograd/tiles.h"

#include "arith/typical.h"
#include "support/containers.h"

namespace kiln {
namespace {

/// A transform is unrolled along both sides of a tile.
constexpr int64_t kMostPoints = 9;

bool is_three_by_three(const Convolution& conv) {
  const auto is_plain = [](const Direction& own) { return own.taps() == 3 && own.stride == 1; };
  return conv.directions.size() == 2 && std::ranges::all_of(conv.directions, is_plain);
}

/// Estimates the time in multiply-adds, for one of `images` that are computed together. It counts the
/// products or the weights' trip from memory, whichever is longer, and the transforms. An empty tile is the
/// direct form.
double time_of(const Convolution& conv, const WinogradTile& tile, double images) {
  constexpr double kWeightFromMemory = 24;
  constexpr double kTransformedElement = 18;
  // Rounding errors grow severalfold, so a small gain is not worth having.
  constexpr double kDirectDiscount = 0.85;
  // Nor is it worth a larger file, which holds the direct filters too.
  constexpr double kStoredWeight = 4;
  const auto number = [](const Expr& extent) {
    return static_cast<double>(std::max<int64_t>(typical(extent), 1));
  };
  double rows = 1;
  for (const Axis& axis : conv.places) rows *= number(axis.extent);
  double points = 1;
  for (size_t i = 0; i < conv.directions.size(); ++i) {
    const Direction& direction = conv.directions[i];
    const int64_t side = tile.empty() ? 1 : tile[i];
    points *= static_cast<double>(direction.basis(side).points());
    rows *= number(direction.tiles(side)) / number(direction.position.extent);
  }
  const double inputs = number(conv.inputs.extent);
  const double outputs = number(conv.outputs.extent);
  const double weights = points * inputs * outputs;
  const double product = weights * std::max(rows, kWeightFromMemory / images);
  if (tile.empty()) return kDirectDiscount * product;
  return product + weights * kStoredWeight / images +
         points * rows * (inputs + outputs) * kTransformedElement;
}

/// Open sizes are often several times the typical ones.
double time_of(const Convolution& conv, const WinogradTile& tile) {
  constexpr double kLarger = 6;
  const bool is_open = !static_shape(extents_of(conv.places));
  return time_of(conv, tile, 1) + (is_open ? time_of(conv, tile, kLarger) : 0);
}

std::vector<WinogradBasis> bases_of(const Convolution& conv, const WinogradTile& tile) {
  std::vector<WinogradBasis> bases;
  for (size_t i = 0; i < tile.size(); ++i) bases.push_back(conv.directions[i].basis(tile[i]));
  return bases;
}

}  // namespace

std::vector<WinogradTile> rank_tiles(const Convolution& conv, const WinogradLimits& limits) {
  std::vector<WinogradTile> tiles = {{}};
  if (!limits.takes_any_window && !is_three_by_three(conv)) return tiles;
  for (const Direction& direction : conv.directions) {
    std::vector<WinogradTile> longer;
    for (int64_t side = 2; side <= limits.largest_side; ++side) {
      const WinogradBasis basis = direction.basis(side);
      if (!basis.is_accurate() || basis.points() > kMostPoints) break;
      for (const WinogradTile& tile : tiles) longer.push_back(concatenated(tile, {side}));
    }
    tiles = std::move(longer);
  }
  tiles.emplace_back();
  std::ranges::sort(tiles, {},
                    [&](const WinogradTile& tile) { return std::pair(time_of(conv, tile), tile); });
  return tiles;
}

std::vector<WinogradTile> shortlist(std::vector<WinogradTile> tiles, const Convolution& conv,
                                    const WinogradBound& bound) {
  std::erase_if(tiles, [&](const WinogradTile& tile) {
    return !tile.empty() && !bound.usually_holds(bases_of(conv, tile));
  });
  // Tuning tries only the most promising, and always the direct form.
  constexpr size_t kMostOptions = 4;
  tiles.resize(std::min(tiles.size(), kMostOptions));
  append_unique(tiles, WinogradTile());
  return tiles;
}

int64_t as_digits(const WinogradTile& tile) {
  int64_t digits = 0;
  for (const int64_t side : tile) digits = 10 * digits + side;
  return digits;
}

}  // namespace kiln
