#include "ops/views/layout.h"

#include <cctype>
#include <charconv>

#include "ops/check.h"
#include "support/containers.h"

namespace kiln::ops {
namespace {

constexpr int64_t kLargestBlock = 1 << 16;

char upper(char letter) { return static_cast<char>(std::toupper(static_cast<unsigned char>(letter))); }
char lower(char letter) { return static_cast<char>(std::tolower(static_cast<unsigned char>(letter))); }

[[noreturn]] void refuse(std::string_view name) {
  fail(
      "'{}' is not a layout\n"
      "  hint: order N and C, or O and I, and any of D, H and W; a block such as '4c' cuts an axis: NHWC4c",
      name);
}

std::string plain_letters(std::string_view name) {
  std::string letters = contains(name, 'O') ? "OI" : "NC";
  for (const char letter : {'D', 'H', 'W'}) {
    if (contains(name, letter)) letters += letter;
  }
  return letters;
}

}  // namespace

Layout::Layout(std::string_view name)
    : name_(name), letters_(plain_letters(name)), blocks_(letters_.size(), 1) {
  std::vector<bool> is_placed(letters_.size());
  const char* const end = name_.data() + name_.size();
  for (const char* next = name_.data(); next != end; ++next) {
    int64_t block = 0;
    const char* const letter = std::from_chars(next, end, block).ptr;
    const bool is_lanes = letter != next;
    next = letter;
    const size_t axis = next == end ? std::string::npos : letters_.find(upper(*next));
    if (axis == std::string::npos) refuse(name);
    // A capital letter places an axis, once. A number and a small letter cut it into blocks, once.
    const bool is_capital = *next == letters_[axis];
    if (is_lanes) {
      if (is_capital || block < 2 || block > kLargestBlock || blocks_[axis] != 1) refuse(name);
      blocks_[axis] = block;
    } else {
      if (!is_capital || is_placed[axis]) refuse(name);
      is_placed[axis] = true;
    }
    parts_.push_back({axis, is_lanes});
  }
  if (contains(is_placed, false)) refuse(name);
}

size_t Layout::position(char letter) const {
  const auto is_it = [&](const Part& part) { return !part.is_lanes && letters_[part.axis] == letter; };
  return static_cast<size_t>(std::ranges::find_if(parts_, is_it) - parts_.begin());
}

int64_t Layout::block(char letter) const { return blocks_[letters_.find(letter)]; }

Tensor Layout::pack(const Tensor& x) const {
  if (is_plain()) return x;
  check_rank(x, letters_.size(), fmt::format("a tensor that is packed as {}", name_));
  const auto extent_of = [&](const Part& part) {
    return part.is_lanes ? Expr(blocks_[part.axis]) : ceil_div(x.shape()[part.axis], blocks_[part.axis]);
  };
  const auto name_of = [&](const Part& part) {
    return fmt::format("{}{}", lower(letters_[part.axis]), part.is_lanes ? "_lane" : "");
  };
  const auto element = [&](const Indices& at) {
    Indices source(x.rank(), 0);
    for (size_t i = 0; i < parts_.size(); ++i) {
      const auto& [axis, is_lanes] = parts_[i];
      source[axis] = source[axis] + at[i] * (is_lanes ? 1 : blocks_[axis]);
    }
    std::vector<Expr> is_real;
    for (size_t axis = 0; axis < x.rank(); ++axis) {
      const Expr& extent = x.shape()[axis];
      if (!can_prove(extent % blocks_[axis] == 0)) is_real.push_back(source[axis] < extent);
    }
    return if_then_else(all_of(is_real), x(source), constant(x.dtype(), 0));
  };
  return compute(map(parts_, extent_of), element, "pack", map(parts_, name_of));
}

Shape Layout::padded_shape(const Tensor& x) const {
  if (is_plain()) return x.shape();
  check_rank(x, parts_.size(), fmt::format("a tensor in the layout {}", name_));
  Shape shape(letters_.size());
  for (size_t i = 0; i < parts_.size(); ++i) {
    const auto& [axis, is_lanes] = parts_[i];
    if (is_lanes) {
      require(x.shape()[i] == blocks_[axis], "the layout {} needs the extent {} along axis {} of {}", name_,
              blocks_[axis], i, x.shape());
    } else {
      shape[axis] = simplify(x.shape()[i] * blocks_[axis]);
    }
  }
  return shape;
}

Tensor Layout::unpack(const Tensor& x, const Shape& extents) const {
  Shape shape = padded_shape(x);
  if (extents.empty()) return view(x, shape);
  const std::vector<Part> cut = filter(parts_, &Part::is_lanes);
  if (extents.size() != cut.size()) {
    fail("there are {} extents, but the layout {} cuts {} axes", extents.size(), name_, cut.size());
  }
  for (size_t i = 0; i < cut.size(); ++i) shape[cut[i].axis] = extents[i];
  return view(x, shape);
}

Tensor Layout::unpack(const Tensor& x, char letter, const Expr& extent) const {
  const auto is_other_block = [&](const Part& part) {
    return part.is_lanes && letters_[part.axis] != letter;
  };
  if (std::ranges::any_of(parts_, is_other_block)) {
    fail<UnsupportedError>("the layout {} cuts an axis other than {}; unpack the tensor first", name_,
                           letter);
  }
  Shape shape = padded_shape(x);
  check_min_rank(x, 2, fmt::format("a tensor in the layout {}", name_));
  shape[letters_.find(letter)] = extent;
  return view(x, shape);
}

Tensor Layout::view(const Tensor& x, const Shape& shape) const {
  for (size_t axis = 0; axis < std::min(shape.size(), letters_.size()); ++axis) {
    const Expr& chunks = x.shape()[position(letters_[axis])];
    require(ceil_div(shape[axis], blocks_[axis]) == chunks,
            "{} in the layout {} cannot have {} cells along {}", x.shape(), name_, shape[axis],
            letters_[axis]);
  }
  if (is_plain()) return x;
  const auto element = [&](const Indices& at) {
    return x(map(parts_, [&](const Part& part) {
      return part.is_lanes ? at[part.axis] % blocks_[part.axis] : at[part.axis] / blocks_[part.axis];
    }));
  };
  return compute(shape, element, "unpack",
                 map(letters_, [](char letter) { return std::string(1, lower(letter)); }));
}

Layout image_layout(std::string_view name) {
  Layout layout(name);
  if (layout.is_weight()) fail("'{}' is a layout of weights, not of images", name);
  return layout;
}

Layout weight_layout(std::string_view name) {
  Layout layout(name);
  if (!layout.is_weight()) fail("'{}' is a layout of images, not of weights", name);
  return layout;
}

Tensor pack(const Tensor& x, std::string_view layout) { return Layout(layout).pack(x); }

Tensor unpack(const Tensor& x, std::string_view layout, const Shape& extents) {
  return Layout(layout).unpack(x, extents);
}

}  // namespace kiln::ops
