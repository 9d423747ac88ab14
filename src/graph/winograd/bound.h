#pragma once

#include <vector>

#include "graph/winograd/basis.h"
#include "kiln/array.h"

namespace kiln {

/// When Winograd's form keeps each output within 5e-5 of its own window's sum of |x w|.
///
/// The error of a tile follows its *energy*, the sum of the squares of its inputs. The sum of |x w| follows
/// the window's *level*, the sum of its |x|. Both weigh the inputs by the filters, so that a loud channel or
/// tap that some filter ignores cannot hide a quiet one. A tile is safe if
///
///     sqrt(energy) <= largest_ratio * the level of its weakest window
class WinogradBound {
 public:
  /// Float32, along input channels, then the taps, then output channels.
  explicit WinogradBound(const Array& filters);

  /// The weights of a level.
  const std::vector<double>& least_by_channel() const { return least_by_channel_; }
  const std::vector<double>& least_by_tap() const { return least_by_tap_; }
  /// The weights of an energy.
  const std::vector<double>& most_by_channel() const { return most_by_channel_; }

  /// A tile has a basis for each direction.
  double largest_ratio(const std::vector<WinogradBasis>& tile) const;

  /// Whether ordinary activations would pass with room to spare. If not, the tile is not worth having.
  bool usually_holds(const std::vector<WinogradBasis>& tile) const;

 private:
  double ratio_for_rounding(const std::vector<WinogradBasis>& tile) const;
  double ratio_for_sparsity(const std::vector<WinogradBasis>& tile) const;

  std::vector<double> least_by_channel_;
  std::vector<double> most_by_channel_;
  std::vector<double> least_by_tap_;
  /// A window's level must come from this many inputs or more, since a single weight may be near zero.
  double fewest_terms_ = 0;
  /// Not for filters that are all zero, all alike, too wide, too uneven, or so large that a transform could
  /// overflow.
  bool is_usable_ = false;
};

}  // namespace kiln
