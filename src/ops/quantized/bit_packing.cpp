#include "ops/quantized/bit_packing.h"

#include <bit>
#include <limits>

#include "ops/check.h"
#include "ops/views/view.h"

namespace kiln::ops {
namespace {

constexpr DType kWide = DType::U64;

int64_t bits_per_group(const Packing& packing) {
  if (packing.radix < 2 || packing.radix > 256) {
    fail("the radix must lie between 2 and 256, but is {}", packing.radix);
  }
  if (packing.group < 1) fail("the group size must be positive, but is {}", packing.group);
  int64_t values = 1;
  for (int64_t i = 0; i < packing.group; ++i) {
    if (values > std::numeric_limits<int64_t>::max() / packing.radix) {
      fail("{} digits of radix {} do not fit int64", packing.group, packing.radix);
    }
    values *= packing.radix;
  }
  return std::bit_width(static_cast<uint64_t>(values - 1));
}

int64_t bits_per_word(DType word) {
  if (word != DType::U8 && word != DType::U32) {
    fail("words must be uint8 or uint32, but are {}", to_string(word));
  }
  return int64_t{8} * size_of(word);
}

Tensor place_values(const Packing& packing) {
  const Expr k = reduce_axis(packing.group);
  const auto power = [&](const Indices& at) {
    return prod(select(k < at[0], int_constant(kWide, packing.radix), 1), {k});
  };
  return compute({packing.group}, power, "place_values");
}

// Zero beyond the end of the axis.
Expr read_wide(const Tensor& x, const Indices& at, size_t axis, const Expr& index) {
  return if_then_else(index < x.shape()[axis], cast(kWide, x(spliced(at, axis, 1, {index}))), 0);
}

// Reads fields of `from` bits as one stream, and cuts that into `count` fields of `to` bits.
Tensor recut(const Tensor& fields, size_t axis, int64_t from, int64_t to, const Expr& count) {
  // This many old fields may overlap a new one.
  const Expr k = reduce_axis((to + from - 2) / from + 1);
  const auto element = [&](const Indices& at) {
    const Expr source = at[axis] * to / from + k;
    const Expr offset = source * from - at[axis] * to;
    const Expr field = read_wide(fields, at, axis, source);
    const Expr placed = select(offset < 0, field >> cast(kWide, -offset), field << cast(kWide, offset));
    const Expr mask = int_constant(kWide, static_cast<int64_t>((uint64_t{1} << to) - 1));
    return sum(select(offset < to, placed & mask, 0), {k});
  };
  return compute(spliced(fields.shape(), axis, 1, {count}), element, "recut");
}

}  // namespace

Tensor pack_bits(const Tensor& codes, const Packing& packing, DType word) {
  if (codes.dtype() != DType::U8) fail("the codes must be uint8, but are {}", to_string(codes.dtype()));
  const size_t axis = resolve_axis(packing.axis, codes.rank());
  const int64_t width = bits_per_group(packing);
  const Expr groups = ceil_div(codes.shape()[axis], packing.group);
  const Tensor places = place_values(packing);
  const Expr k = reduce_axis(packing.group);
  const auto number = [&](const Indices& at) {
    return sum(read_wide(codes, at, axis, at[axis] * packing.group + k) * places(k), {k});
  };
  const Tensor numbers = compute(spliced(codes.shape(), axis, 1, {groups}), number, "groups");
  const int64_t word_bits = bits_per_word(word);
  return cast(recut(numbers, axis, width, word_bits, ceil_div(groups * width, word_bits)), word);
}

Tensor unpack_bits(const Tensor& words, const Packing& packing, const Expr& count) {
  const size_t axis = resolve_axis(packing.axis, words.rank());
  const int64_t width = bits_per_group(packing);
  const int64_t word_bits = bits_per_word(words.dtype());
  const Expr groups = ceil_div(count, packing.group);
  require((count >= 0) & (words.shape()[axis] == ceil_div(groups * width, word_bits)),
          "{} words do not hold exactly {} codes", words.shape()[axis], count);
  const Tensor numbers = recut(words, axis, word_bits, width, groups);
  const Tensor places = place_values(packing);
  const auto digit = [&](const Indices& at) {
    const Expr number = numbers(spliced(at, axis, 1, {at[axis] / packing.group}));
    return cast(DType::U8, number / places(at[axis] % packing.group) % packing.radix);
  };
  return compute(spliced(words.shape(), axis, 1, {count}), digit, "unpack");
}

}  // namespace kiln::ops
