#include "check/open_sizes.h"

#include <algorithm>
#include <cmath>

#include "frontend/extent_formula.h"
#include "runtime/sizes.h"
#include "support/containers.h"
#include "support/error.h"

namespace kiln {
namespace {

constexpr int64_t kBatch = 1;
constexpr int64_t kColours = 3;
constexpr int64_t kPictureSide = 224;
constexpr int64_t kVolumeSide = 32;
constexpr int64_t kSecondOfSound = 16'000;
constexpr int64_t kTokens = 128;

/// No made-up input is larger, unless the model or the user asks for it.
constexpr double kMostElements = 1 << 22;
/// How far a dimension may move to meet a condition, which must reach such as Whisper's 3,000 frames.
constexpr int64_t kLargestMove = 4096;

bool is_open(const PortExtent& extent) { return std::holds_alternative<std::string>(extent); }

bool is_called_batch(const PortExtent& extent) {
  return is_open(extent) && std::get<std::string>(extent).find("batch") != std::string::npos;
}

/// Guesses what an open axis is from the input's type and shape. Exporters' names are too various to help,
/// except to find a batch that is not the first axis, as a recurrent layer's is not.
///
/// The importer has a guess of its own, for costs. That one stands for the tensors inside a model too, and
/// need suit no run. This one must be an input that a user might really give.
int64_t usual_extent(const PortInfo& input, size_t axis) {
  constexpr int64_t kMostColours = 4;
  const std::vector<PortExtent>& shape = input.shape;
  const size_t rank = shape.size();
  const auto named_batch = std::ranges::find_if(shape, is_called_batch);
  const bool has_colours_last = !is_open(shape.back()) && std::get<int64_t>(shape.back()) <= kMostColours;
  const bool is_lone_picture = rank == 3 && has_colours_last && input.dtype == DType::U8;
  if (named_batch == shape.end() && is_lone_picture) return kPictureSide;

  const size_t batch_axis = named_batch == shape.end() ? 0 : named_batch - shape.begin();
  if (is_called_batch(shape[axis]) || (axis == batch_axis && rank > 1)) return kBatch;

  const bool has_one_channel = rank == 2 || (rank == 3 && shape[1] == PortExtent(1));
  if (is_float(input.dtype) && has_one_channel && axis + 1 == rank) return kSecondOfSound;
  if (rank == 4 && has_colours_last) return kPictureSide;
  // A key-value cache, whose last extent is fixed, is no picture.
  if (rank == 4 && is_open(shape.back())) return axis == 1 ? kColours : kPictureSide;
  return rank > 4 ? kVolumeSide : kTokens;
}

/// The conditions that a program puts on the shapes of its inputs, whichever way its branches go.
class ShapeConditions {
 public:
  explicit ShapeConditions(const runtime::Program& program) : program_(program) {
    using namespace runtime;
    const std::vector<bool> is_late = sizes_depending_on(program, dims_set_by_instructions(program));
    for (size_t i = 0; i < program.instructions.size(); ++i) {
      const Instruction& instruction = program.instructions[i];
      if (const auto* branch = std::get_if<Branch>(&instruction)) i += branch->length;
      if (const auto* loop = std::get_if<Loop>(&instruction)) i += loop->length;
      const auto* check = std::get_if<Check>(&instruction);
      if (check != nullptr && !is_late[check->condition]) conditions_.push_back(check->condition);
    }
  }

  /// Its position. None if all hold.
  std::optional<size_t> first_broken(const DimValues& values) const {
    const std::vector<int64_t> dims = map(program_.dims, [&](const runtime::Dim& dim) {
      return values.contains(dim.name) ? values.at(dim.name) : std::clamp<int64_t>(0, dim.min, dim.max);
    });
    std::vector<int64_t> sizes;
    for (size_t met = 0; met < conditions_.size(); ++met) {
      while (sizes.size() <= conditions_[met]) {
        sizes.push_back(runtime::evaluate(program_.sizes[sizes.size()], dims, sizes));
      }
      if (sizes[conditions_[met]] == 0) return met;
    }
    return std::nullopt;
  }

  /// Whether the condition at that position mentions the dimension.
  bool depends_on(size_t position, const std::string& name) const {
    const std::vector<bool> marked =
        map(program_.dims, [&](const runtime::Dim& dim) { return dim.name == name; });
    return runtime::sizes_depending_on(program_, marked)[conditions_[position]];
  }

 private:
  const runtime::Program& program_;
  std::vector<runtime::SizeId> conditions_;
};

/// Dimensions that take one new size together.
using Move = std::vector<OpenDim>;

/// Each dimension alone, and then all of the same size, as one condition may hold both sides of a picture.
std::vector<Move> moves_among(const std::vector<OpenDim>& dims, const DimValues& values) {
  std::vector<Move> moves = map(dims, [](const OpenDim& dim) { return Move{dim}; });
  std::map<int64_t, Move> by_size;
  for (const OpenDim& dim : dims) by_size[values.at(dim.name)].push_back(dim);
  for (const auto& [size, alike] : by_size) {
    if (alike.size() > 1) moves.push_back(alike);
  }
  return moves;
}

/// The values after the smallest move, as a ratio, that mends the first broken condition and breaks no
/// earlier one. So a side becomes a multiple of 32, and a mask as long as two sequences.
std::optional<DimValues> mend(size_t broken, const DimValues& values, const std::vector<OpenDim>& open,
                              const ShapeConditions& conditions) {
  const auto matters = [&](const OpenDim& dim) { return conditions.depends_on(broken, dim.name); };
  std::optional<DimValues> best;
  double least_change = INFINITY;
  for (const Move& move : moves_among(filter(open, matters), values)) {
    DimValues trial = values;
    const int64_t now = values.at(move[0].name);
    for (int64_t size = now + kLargestMove; size >= std::max<int64_t>(now - kLargestMove, 1); --size) {
      const double change = std::abs(std::log(static_cast<double>(size) / static_cast<double>(now)));
      if (change >= least_change) continue;
      for (const auto& [name, range, usual] : move) trial[name] = std::clamp(size, range.min, range.max);
      if (conditions.first_broken(trial).value_or(SIZE_MAX) <= broken) continue;
      least_change = change;
      best = trial;
    }
  }
  return best;
}

/// Stops at a condition that cannot be mended, whose error a run will then give.
void meet_conditions(DimValues& values, const std::vector<OpenDim>& open, const ShapeConditions& conditions) {
  while (const auto broken = conditions.first_broken(values)) {
    const auto mended = mend(*broken, values, open, conditions);
    if (!mended) return;
    values = *mended;
  }
}

void learn_dims(DimValues& values, const PortInfo& input, const std::vector<int64_t>& shape) {
  for (size_t axis = 0; axis < std::min(shape.size(), input.shape.size()); ++axis) {
    const auto* name = std::get_if<std::string>(&input.shape[axis]);
    if (name != nullptr && shape[axis] >= 0) values[*name] = shape[axis];
  }
}

/// What the first input that has the dimension suggests. None if only a state has it.
std::optional<int64_t> usual_size(const Model& model, const std::string& name) {
  for (const PortInfo& input : model.inputs()) {
    const auto extent = std::ranges::find(input.shape, PortExtent(name));
    if (extent != input.shape.end()) return usual_extent(input, extent - input.shape.begin());
  }
  return std::nullopt;
}

double count_elements(const PortInfo& input, const DimValues& values) {
  double elements = 1;
  for (const PortExtent& extent : input.shape) {
    elements *= static_cast<double>(value_of(extent, values).value_or(1));
  }
  return elements;
}

}  // namespace

SizesToTry::SizesToTry(const Model& model, const Feeds& given, const CompileOptions& options)
    : model_(model) {
  for (const PortInfo& input : model.inputs()) {
    if (options.shapes.contains(input.name)) learn_dims(decided_, input, options.shapes.at(input.name));
    if (given.contains(input.name)) learn_dims(decided_, input, given.at(input.name).shape());
  }
  for (const DimInfo& dim : model.dims()) {
    const auto asked = options.dims.find(dim.name);
    const DimRange range = asked != options.dims.end() ? asked->second : DimRange{dim.min, dim.max};
    const std::optional<int64_t> usual = usual_size(model, dim.name);
    if (range.min == range.max || !usual) decided_.emplace(dim.name, range.min);
    if (decided_.contains(dim.name)) continue;
    open_.push_back({dim.name, range, *usual});
    largest_ = std::max(largest_, *usual);
  }
}

std::optional<DimValues> SizesToTry::next() {
  const ShapeConditions conditions(model_.program());
  const DimValues smallest = usual_over(largest_);
  while (divisor_ <= largest_) {
    DimValues values = usual_over(divisor_);
    divisor_ *= 2;
    const auto is_needlessly_large = [&](const PortInfo& input) {
      return count_elements(input, values) > std::max(kMostElements, count_elements(input, smallest));
    };
    if (std::ranges::any_of(model_.inputs(), is_needlessly_large)) continue;
    meet_conditions(values, open_, conditions);
    if (!contains(tried_, values)) return tried_.emplace_back(values);
  }
  return std::nullopt;
}

DimValues SizesToTry::usual_over(int64_t divisor) const {
  DimValues values = decided_;
  for (const auto& [name, range, usual] : open_) {
    values[name] = std::clamp(std::max<int64_t>(usual / divisor, 1), range.min, range.max);
  }
  return values;
}

std::optional<int64_t> value_of(const PortExtent& extent, const DimValues& dims) {
  const auto* name = std::get_if<std::string>(&extent);
  if (name == nullptr) return std::get<int64_t>(extent);
  if (dims.contains(*name)) return dims.at(*name);
  const auto formula = parse_extent(*name, {dims.begin(), dims.end()});
  return formula ? formula->as_int() : std::nullopt;
}

}  // namespace kiln
