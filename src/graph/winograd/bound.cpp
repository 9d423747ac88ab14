// The bound is an estimate with a margin, and no proof: the sums of |x w| themselves would cost as much as
// the direct form. It assumes that a window's many inputs do not all fall on one filter's smallest weights.
// Its constants are set by a search for the worst data, which tests/graph/test_winograd_bound.py repeats.
//
// A channel or a tap that any filter ignores counts for nothing in a window's level, and nor does a channel
// with a weight of zero at a tap that counts. So a window whose products are all zero gives zero. Filters for
// which ordinary data would seldom pass get a smaller tile or stay direct: those that are pruned, quantised
// or heavy-tailed, the same for every channel, or not finite.
#include "graph/winograd/bound.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>

namespace kiln {
namespace {

using Values = std::vector<double>;

constexpr double kTolerance = 5e-5;
constexpr double kRounding = 0x1p-24;
/// A filter may weigh a channel, or a tap, this many times less or more than usual before the guard takes
/// note. Chance does that much, and then the other channels make up for it.
constexpr double kChannelSpread = 8;
constexpr double kTapSpread = 2;
/// A weight below this share of what its filter and its channel suggest does next to nothing for a window.
constexpr double kFaint = 0.1;
/// The chance that is accepted of all the terms of a window having such weights.
constexpr double kRisk = 1e-6;
constexpr double kFewestTerms = 5;
/// In a larger window, one input meets too small a part of a filter for its size to be told from the whole.
constexpr size_t kMostTaps = 25;
/// Filters below this, and inputs whose squares are finite once weighed by its inverse, overflow no
/// transform.
constexpr double kModerate = 1e12;

double sum_of(const Values& values) { return std::reduce(values.begin(), values.end()); }
double count_of(const Values& values) { return static_cast<double>(values.size()); }

/// Sees |w| as a factor for the filter, times one for the channel, times what is left.
class FilterSizes {
 public:
  explicit FilterSizes(const Array& filters)
      : weights_(filters.values<float>()),
        channels_(filters.shape().front()),
        outputs_(filters.shape().back()),
        taps_(weights_.size() / (channels_ * outputs_)),
        sizes_(channels_ * outputs_),
        by_output_(outputs_),
        by_channel_(channels_, 1) {
    for_each_weight([&](size_t c, size_t, size_t o, double w) { sizes_[c * outputs_ + o] += std::abs(w); });
    for (int round = 0; round < 2; ++round) {
      fit_outputs();
      fit_channels();
    }
    fit_outputs();
  }

  double largest() const {
    return std::isfinite(sum_of(sizes_)) ? std::ranges::max(sizes_) : std::numeric_limits<double>::infinity();
  }
  size_t channels() const { return channels_; }
  size_t taps() const { return taps_; }

  /// How much each filter weighs the channel, for a filter of unit size.
  Values shares_of_channel(size_t c) const {
    return of_live_filters([&](size_t o) { return sizes_[c * outputs_ + o] / by_output_[o]; });
  }

  /// For each tap, how much each filter weighs it, where 1 is the filter's mean.
  std::vector<Values> shares_of_taps() const {
    Values sums(taps_ * outputs_);
    for_each_weight(
        [&](size_t c, size_t t, size_t o, double w) { sums[t * outputs_ + o] += std::abs(w) * inverse(c); });
    const double scale = static_cast<double>(taps_) / static_cast<double>(channels_);
    std::vector<Values> shares(taps_);
    for (size_t t = 0; t < taps_; ++t) {
      shares[t] = of_live_filters([&](size_t o) { return sums[t * outputs_ + o] * scale / by_output_[o]; });
    }
    return shares;
  }

  /// For each filter.
  Values shares_of_faint_weights() const {
    Values faint(outputs_);
    for_each_weight(
        [&](size_t c, size_t, size_t o, double w) { faint[o] += relative(c, o, w) < kFaint ? 1 : 0; });
    return of_live_filters([&](size_t o) { return faint[o] / static_cast<double>(channels_ * taps_); });
  }

  /// For each channel, from 0 to 1: how far an input counts whichever tap meets it. A single weight may be
  /// small by chance, but not zero, and not in every filter. `by_tap` is what each tap is counted for.
  Values evenness_of_channels(const Values& by_tap) const {
    Values sums(channels_ * taps_);
    Values evenness(channels_, 1);
    for_each_weight([&](size_t c, size_t t, size_t o, double w) {
      if (by_output_[o] == 0) return;
      sums[c * taps_ + t] += relative(c, o, w);
      if (w == 0 && by_tap[t] > 0) evenness[c] = 0;
    });
    const double filters = count_of(of_live_filters([](size_t) { return 0; }));
    for (size_t i = 0; i < sums.size(); ++i) {
      const double counted = by_tap[i % taps_];
      if (counted > 0) {
        evenness[i / taps_] = std::min(evenness[i / taps_], kChannelSpread * sums[i] / filters / counted);
      }
    }
    return evenness;
  }

  /// How far a filter's sum over the channels outgrows that of random signs: about 1 for those, and the
  /// square root of the number of channels if all are alike.
  double coherence() const {
    Values sums(taps_ * outputs_);
    Values squares(outputs_);
    for_each_weight([&](size_t c, size_t t, size_t o, double w) {
      sums[t * outputs_ + o] += w * inverse(c);
      squares[o] += (w * inverse(c)) * (w * inverse(c));
    });
    return std::ranges::max(of_live_filters([&](size_t o) {
      double power = 0;
      for (size_t t = 0; t < taps_; ++t) power += std::pow(sums[t * outputs_ + o], 2);
      return std::sqrt(power / squares[o]);
    }));
  }

 private:
  void for_each_weight(const auto& visit) const {
    for (size_t c = 0; c < channels_; ++c) {
      for (size_t t = 0; t < taps_; ++t) {
        for (size_t o = 0; o < outputs_; ++o) visit(c, t, o, weights_[(c * taps_ + t) * outputs_ + o]);
      }
    }
  }

  /// A filter of zeros has no error.
  Values of_live_filters(const auto& value) const {
    Values values;
    for (size_t o = 0; o < outputs_; ++o) {
      if (by_output_[o] > 0) values.push_back(value(o));
    }
    return values;
  }

  double inverse(size_t c) const { return by_channel_[c] > 0 ? 1 / by_channel_[c] : 0; }

  /// A weight's size, where 1 is what its filter and its channel suggest, if they suggest any.
  double relative(size_t c, size_t o, double w) const {
    const double usual = by_channel_[c] * by_output_[o] / static_cast<double>(taps_);
    return usual > 0 ? std::abs(w) / usual : 1;
  }

  void fit_outputs() {
    std::ranges::fill(by_output_, 0);
    for (size_t c = 0; c < channels_; ++c) {
      const double weight = inverse(c) / static_cast<double>(channels_);
      for (size_t o = 0; o < outputs_; ++o) by_output_[o] += sizes_[c * outputs_ + o] * weight;
    }
  }

  void fit_channels() {
    for (size_t c = 0; c < channels_; ++c) {
      const Values shares = shares_of_channel(c);
      by_channel_[c] = sum_of(shares) / count_of(shares);
    }
  }

  std::span<const float> weights_;
  size_t channels_;
  size_t outputs_;
  size_t taps_;
  /// For each channel and filter, the sum of |w| over the taps.
  Values sizes_;
  Values by_output_;
  Values by_channel_;
};

double inputs_of(const std::vector<WinogradBasis>& tile) {
  double inputs = 1;
  for (const WinogradBasis& basis : tile) inputs *= static_cast<double>(basis.points());
  return inputs;
}

}  // namespace

WinogradBound::WinogradBound(const Array& filters) {
  if (filters.size() == 0) return;
  const FilterSizes sizes(filters);
  if (sizes.taps() > kMostTaps || sizes.largest() == 0 || sizes.largest() >= kModerate) return;
  for (size_t c = 0; c < sizes.channels(); ++c) {
    const Values shares = sizes.shares_of_channel(c);
    const double usual = sum_of(shares) / count_of(shares);
    const auto [least, most] = std::ranges::minmax(shares);
    least_by_channel_.push_back(std::min(usual, least * kChannelSpread));
    most_by_channel_.push_back(std::max({usual, most / kChannelSpread, 1 / kModerate}));
  }
  for (const Values& shares : sizes.shares_of_taps()) {
    least_by_tap_.push_back(
        std::min(sum_of(shares) / count_of(shares), std::ranges::min(shares) * kTapSpread));
  }
  const Values evenness = sizes.evenness_of_channels(least_by_tap_);
  std::ranges::transform(least_by_channel_, evenness, least_by_channel_.begin(), std::multiplies());
  const Values faint_by_filter = sizes.shares_of_faint_weights();
  const double faint = sum_of(faint_by_filter) / count_of(faint_by_filter);
  fewest_terms_ = std::max(std::log(kRisk) / std::log(faint), kFewestTerms);
  // Where a filter has the same weights for every channel, a flat image rounds the same way at every step.
  constexpr double kAlike = 0.9;
  // Where a third of the weights are faint, or two thirds of one filter's, the few large ones decide the
  // error.
  is_usable_ = faint < 1.0 / 3 && std::ranges::max(faint_by_filter) < 2.0 / 3 &&
               sizes.coherence() < kAlike * std::sqrt(count_of(least_by_channel_));
}

double WinogradBound::ratio_for_rounding(const std::vector<WinogradBasis>& tile) const {
  constexpr double kLeastAmplification = 6;
  constexpr double kWorstOfRandom = 5.5;
  constexpr double kWorstOfMatched = 0.65;
  double amplification = 1;
  for (const WinogradBasis& basis : tile) amplification *= basis.amplification();
  // Rounding errors add up like a random walk along the sum over the channels. Data that has a filter's own
  // signs makes that sum larger again, and so do a few large weights among many faint ones.
  const double walk = std::sqrt(count_of(least_by_channel_));
  const double unevenness = std::sqrt(fewest_terms_ / kFewestTerms);
  const double worst = std::max(kWorstOfRandom * unevenness, kWorstOfMatched * walk);
  return kTolerance / (kRounding * std::max(amplification, kLeastAmplification) * walk * worst);
}

/// The ratio of a tile in which each window has the fewest non-zero inputs allowed, all equal.
double WinogradBound::ratio_for_sparsity(const std::vector<WinogradBasis>& tile) const {
  return std::sqrt(inputs_of(tile) / count_of(least_by_tap_) / fewest_terms_);
}

double WinogradBound::largest_ratio(const std::vector<WinogradBasis>& tile) const {
  return std::min(ratio_for_rounding(tile), ratio_for_sparsity(tile));
}

bool WinogradBound::usually_holds(const std::vector<WinogradBasis>& tile) const {
  if (!is_usable_) return false;
  // The moments of normally distributed data after a ReLU.
  constexpr double kMeanSquare = 0.5;
  constexpr double kMean = 0.4;
  const double energy =
      inputs_of(tile) * kMeanSquare *
      std::inner_product(most_by_channel_.begin(), most_by_channel_.end(), most_by_channel_.begin(), 0.0);
  const double usual = std::sqrt(energy) / (kMean * sum_of(least_by_channel_) * sum_of(least_by_tap_));
  // A window at a corner has under half of its level. Rounding is the limit in wide layers, whose trained
  // activations are also sparser.
  constexpr double kAtACorner = 2.5;
  constexpr double kInAWideLayer = 3.5;
  return usual * kAtACorner <= ratio_for_sparsity(tile) && usual * kInAWideLayer <= ratio_for_rounding(tile);
}

}  // namespace kiln
