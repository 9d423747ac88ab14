#include "check/random_feeds.h"

#include <random>

#include "ir/scalar.h"
#include "support/containers.h"
#include "support/error.h"
#include "support/error_kinds.h"

namespace kiln {
namespace {

/// Floats lie between -1 and 1. Integers are `whole`, or else 0 or 1, which suits most indices and masks.
Array random_array(DType dtype, std::vector<int64_t> shape, std::optional<uint64_t> whole,
                   std::mt19937_64& random) {
  Array array(dtype, std::move(shape));
  std::uniform_real_distribution<double> uniform(-1, 1);
  for (int64_t i = 0; i < array.size(); ++i) {
    const Scalar value = is_float(dtype) ? Scalar::real(dtype, uniform(random))
                                         : Scalar{static_cast<int64_t>(whole ? *whole : random() % 2)};
    write_scalar(dtype, array.data() + i * size_of(dtype), value);
  }
  return array;
}

std::vector<int64_t> shape_for(const PortInfo& input, const DimValues& dims) {
  return map(input.shape, [&](const PortExtent& extent) {
    if (const auto value = value_of(extent, dims)) return *value;
    fail("input '{}' has the extent {}, so its shape or its value must be given", input.name,
         std::get<std::string>(extent));
  });
}

/// For some integer inputs, the one value that they hold.
using Wholes = std::map<std::string, uint64_t>;

Feeds completed(const Model& model, Feeds feeds, const CompileOptions& options, const DimValues& dims,
                const Wholes& wholes) {
  std::mt19937_64 random;
  for (const PortInfo& input : model.inputs()) {
    if (feeds.contains(input.name)) continue;
    const auto shape = options.shapes.find(input.name);
    const bool is_fixed = shape != options.shapes.end() && !contains(shape->second, -1);
    const auto whole = wholes.contains(input.name) ? std::optional(wholes.at(input.name)) : std::nullopt;
    feeds[input.name] =
        random_array(input.dtype, is_fixed ? shape->second : shape_for(input, dims), whole, random);
  }
  return feeds;
}

/// An index into one row must be 0, and a divisor must not. So after random ones come all zeros, all ones,
/// and each input as the odd one out.
std::vector<Wholes> choices_for(const std::vector<PortInfo>& integers) {
  std::vector<Wholes> choices(1);
  for (const uint64_t usual : {0, 1}) {
    Wholes alike;
    for (const PortInfo& input : integers) alike[input.name] = usual;
    append_unique(choices, alike);
    for (const PortInfo& input : integers) {
      Wholes odd = alike;
      odd[input.name] = 1 - usual;
      append_unique(choices, odd);
    }
  }
  return choices;
}

/// Inputs that the model takes, and the work of a run on them if it was counted.
struct Accepted {
  Feeds feeds;
  int64_t flops = 0;
};

/// Or else why the model does not take them.
using Outcome = std::variant<Accepted, std::string>;

/// Any failure but a refusal, as of a device, passes on.
Outcome try_run(const Model& model, const Feeds& feeds, bool counts_work) {
  try {
    Accepted accepted = {feeds};
    if (counts_work) {
      for (const LaunchCost& cost : model.profile(feeds)) accepted.flops += cost.flops;
    } else {
      model.run(feeds);
    }
    return accepted;
  } catch (const ArgumentError& error) {
    return error.what();
  } catch (const ConditionError& error) {
    return error.what();
  }
}

/// The first choice of integers that the model accepts at these sizes. Otherwise, why it refused the first.
Outcome try_sizes(const Model& model, const Feeds& given, const CompileOptions& options,
                  const DimValues& dims, bool counts_work) {
  const auto integers = filter(model.inputs(), [&](const PortInfo& input) {
    return !given.contains(input.name) && is_integer(input.dtype);
  });
  if (integers.empty() && model.dims().empty()) return Accepted{completed(model, given, options, dims, {})};
  std::optional<Outcome> first;
  for (const Wholes& wholes : choices_for(integers)) {
    Outcome outcome = try_run(model, completed(model, given, options, dims, wholes), counts_work);
    if (std::holds_alternative<Accepted>(outcome)) return outcome;
    if (!first) first = outcome;
  }
  return first.value();
}

}  // namespace

RandomFeeds with_random_feeds(const Model& model, const Feeds& given, const CompileOptions& options,
                              std::optional<int64_t> most_flops) {
  const auto missing =
      filter(model.inputs(), [&](const PortInfo& input) { return !given.contains(input.name); });
  if (missing.empty()) return {given};

  SizesToTry sizes(model, given, options);
  std::optional<RandomFeeds> smallest;
  std::string first_refusal;
  auto halving = ChosenDims::Halving::None;
  while (const auto dims = sizes.next()) {
    const Outcome outcome = try_sizes(model, given, options, *dims, most_flops.has_value());
    if (const auto* refusal = std::get_if<std::string>(&outcome)) {
      if (first_refusal.empty()) first_refusal = *refusal;
      if (!smallest) halving = ChosenDims::Halving::Refused;
      continue;
    }
    const auto& [feeds, flops] = std::get<Accepted>(outcome);
    smallest = RandomFeeds{feeds, {.halving = halving}};
    for (const OpenDim& dim : sizes.open()) smallest->chosen.values[dim.name] = dims->at(dim.name);
    if (!most_flops || flops <= *most_flops) break;
    halving = ChosenDims::Halving::TooMuchWork;
  }
  if (smallest) return *smallest;
  fail("{}\n  hint: input '{}' was made up; give it with --input, or its size with --dim", first_refusal,
       fmt::join(map(missing, &PortInfo::name), "' and input '"));
}

}  // namespace kiln
