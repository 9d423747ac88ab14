// GGUF's block formats. Each is a formula for value `j` of a block, named as GGUF names the format. The
// numbers in it are the byte offsets of the block's fields.
#include "ops/quantized/gguf.h"

#include <array>

#include "ops/check.h"

namespace kiln::ops {
namespace {

Expr real(const Expr& x) { return cast(DType::F32, x); }

/// The fields of one block, by their offset in bytes. Integers come as int32.
class Block {
 public:
  Block(Tensor blocks, Expr index) : blocks_(std::move(blocks)), index_(std::move(index)) {}

  Expr byte(const Expr& offset) const { return cast(DType::I32, blocks_(index_, offset)); }
  Expr signed_byte(const Expr& offset) const { return (byte(offset) ^ 128) - 128; }
  Expr half(int64_t offset) const { return real(bitcast(DType::F16, cast(DType::U16, two_bytes(offset)))); }
  Expr single(int64_t offset) const {
    return bitcast(DType::F32, two_bytes(offset) | two_bytes(offset + 2) << 16);
  }

  /// Code `j` of an array in which each `run` bytes give their lowest `bits` bits first, and then the next.
  Expr code(const Expr& offset, int64_t bits, int64_t run, const Expr& j) const {
    const int64_t per_byte = 8 / bits;
    const Expr shift = cast(DType::I32, j / run % per_byte * bits);
    return (byte(offset + j / (run * per_byte) * run + j % run) >> shift) & ((1 << bits) - 1);
  }

 private:
  Expr two_bytes(int64_t offset) const { return byte(offset) | byte(offset + 1) << 8; }

  Tensor blocks_;
  Expr index_;
};

Expr nonlinear_level(const Expr& code) {
  constexpr std::array kLevels = {-127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89, 113};
  Expr level = constant(DType::F32, kLevels[0]);
  for (size_t i = 1; i < kLevels.size(); ++i) level = select(code == i, kLevels[i], level);
  return level;
}

// An unsigned float with `bits` of mantissa, as a multiple of its least value.
Expr minifloat(const Expr& code, int bits) {
  const Expr exponent = max((code >> bits) - 1, 0);
  return (code - (exponent << bits)) << exponent;
}

// Twice the value of a 4-bit float.
Expr doubled_fp4(const Expr& code) {
  return real(select(code < 8, minifloat(code, 1), -minifloat(code - 8, 1)));
}

Expr five_bits(const Block& b, int64_t offset, const Expr& j) {
  return b.code(offset + 4, 4, 16, j) | b.code(offset, 1, 1, j) << 4;
}

// Eight scales and eight minima of six bits share twelve bytes. The last four of each are in two pieces.
Expr scale_and_lower(const Block& b, const Expr& code, const Expr& j) {
  const Expr part = j / 32;
  const auto six_bits = [&](int64_t offset, int shift) {
    const Expr first = b.byte(offset + part % 4);
    return real(select(part < 4, first & 63, ((b.byte(12 + part % 4) >> shift) & 15) | (first >> 6) << 4));
  };
  return b.half(0) * six_bits(4, 0) * real(code) - b.half(2) * six_bits(8, 4);
}

Expr q1_0(const Block& b, const Expr& j) { return select(b.code(2, 1, 1, j) == 0, -b.half(0), b.half(0)); }
Expr q2_0(const Block& b, const Expr& j) { return b.half(0) * real(b.code(2, 2, 1, j) - 1); }
Expr q4_0(const Block& b, const Expr& j) { return b.half(0) * real(b.code(2, 4, 16, j) - 8); }
Expr q4_1(const Block& b, const Expr& j) { return b.half(0) * real(b.code(4, 4, 16, j)) + b.half(2); }
Expr q5_0(const Block& b, const Expr& j) { return b.half(0) * real(five_bits(b, 2, j) - 16); }
Expr q5_1(const Block& b, const Expr& j) { return b.half(0) * real(five_bits(b, 4, j)) + b.half(2); }
Expr q8_0(const Block& b, const Expr& j) { return b.half(0) * real(b.signed_byte(2 + j)); }
Expr q8_1(const Block& b, const Expr& j) { return b.half(0) * real(b.signed_byte(4 + j)); }

Expr q2_k(const Block& b, const Expr& j) {
  const Expr scales = b.byte(j / 16);
  return b.half(80) * real(scales & 15) * real(b.code(16, 2, 32, j)) - b.half(82) * real(scales >> 4);
}

Expr q3_k(const Block& b, const Expr& j) {
  const Expr scale = b.code(96, 4, 8, j / 16) | b.code(104, 2, 4, j / 16) << 4;
  return b.half(108) * real(scale - 32) * real((b.code(32, 2, 32, j) | b.code(0, 1, 32, j) << 2) - 4);
}

Expr q4_k(const Block& b, const Expr& j) { return scale_and_lower(b, b.code(16, 4, 32, j), j); }

Expr q5_k(const Block& b, const Expr& j) {
  return scale_and_lower(b, b.code(48, 4, 32, j) | b.code(16, 1, 32, j) << 4, j);
}

Expr q6_k(const Block& b, const Expr& j) {
  const Expr code = b.code(0, 4, 64, j) | b.code(128, 2, 32, j) << 4;
  return b.half(208) * real(b.signed_byte(192 + j / 16)) * real(code - 32);
}

Expr q8_k(const Block& b, const Expr& j) { return b.single(0) * real(b.signed_byte(4 + j)); }

Expr iq4_nl(const Block& b, const Expr& j) { return b.half(0) * nonlinear_level(b.code(2, 4, 16, j)); }

Expr iq4_xs(const Block& b, const Expr& j) {
  const Expr scale = b.code(4, 4, 1, j / 32) | b.code(2, 2, 1, j / 32) << 4;
  return b.half(0) * real(scale - 32) * nonlinear_level(b.code(8, 4, 16, j));
}

// A byte is a fraction in base three, and runs of 32, 16 and 4 bytes give a digit of each at a time.
Expr tq1_0(const Block& b, const Expr& j) {
  const Expr offset = select(j < 160, j % 32, select(j < 240, 32 + j % 16, 48 + j % 4));
  const Expr digit = select(j < 160, j / 32, select(j < 240, (j - 160) / 16, (j - 240) / 4));
  Expr fraction = b.byte(offset);
  for (int i = 0; i < 4; ++i) fraction = select(digit > i, fraction * 3, fraction);
  return b.half(52) * real((((fraction & 255) * 3) >> 8) - 1);
}

Expr tq2_0(const Block& b, const Expr& j) { return b.half(64) * real(b.code(0, 2, 32, j) - 1); }

// The scale is a bare exponent. Halved, its two least values are subnormal.
Expr mxfp4(const Block& b, const Expr& j) {
  const Expr exponent = b.byte(0);
  const Expr halved = select(exponent < 2, (exponent + 1) << 21, (exponent - 1) << 23);
  return bitcast(DType::F32, halved) * doubled_fp4(b.code(1, 4, 16, j));
}

// The scale is an 8-bit float whose NaN counts as zero.
Expr nvfp4(const Block& b, const Expr& j) {
  const Expr scale = b.byte(j / 16);
  return real(select(scale == 127, 0, minifloat(scale & 127, 3))) * 0x1p-10 * doubled_fp4(b.code(4, 4, 8, j));
}

struct Format {
  std::string_view name;
  int64_t values;
  int64_t bytes;
  Expr (*decode)(const Block&, const Expr&);
};

constexpr auto kFormats = std::to_array<Format>({
    {"gguf:iq4_nl", 32, 18, iq4_nl}, {"gguf:iq4_xs", 256, 136, iq4_xs}, {"gguf:mxfp4", 32, 17, mxfp4},
    {"gguf:nvfp4", 64, 36, nvfp4},   {"gguf:q1_0", 128, 18, q1_0},      {"gguf:q2_0", 64, 18, q2_0},
    {"gguf:q2_k", 256, 84, q2_k},    {"gguf:q3_k", 256, 110, q3_k},     {"gguf:q4_0", 32, 18, q4_0},
    {"gguf:q4_1", 32, 20, q4_1},     {"gguf:q4_k", 256, 144, q4_k},     {"gguf:q5_0", 32, 22, q5_0},
    {"gguf:q5_1", 32, 24, q5_1},     {"gguf:q5_k", 256, 176, q5_k},     {"gguf:q6_k", 256, 210, q6_k},
    {"gguf:q8_0", 32, 34, q8_0},     {"gguf:q8_1", 32, 36, q8_1},       {"gguf:q8_k", 256, 292, q8_k},
    {"gguf:tq1_0", 256, 54, tq1_0},  {"gguf:tq2_0", 256, 66, tq2_0},
});

}  // namespace

Tensor decode_gguf(const Tensor& bytes, std::string_view format, const Shape& shape) {
  const auto* layout = std::ranges::find(kFormats, format, &Format::name);
  if (layout == kFormats.end()) fail<UnsupportedError>("the format '{}' is not supported", format);
  if (bytes.dtype() != DType::U8) fail("the bytes must be uint8, but are {}", to_string(bytes.dtype()));
  require(shape.empty() ? false : shape.back() % layout->values == 0,
          "the rows of the shape {} do not divide into blocks of {}", shape, layout->values);
  const Expr count = simplify(element_count(shape) / layout->values);
  check_shape(bytes, {count * layout->bytes}, "the bytes");

  const Tensor blocks = reshape(bytes, {count, layout->bytes});
  const auto value = [&](const Indices& at) { return layout->decode(Block(blocks, at[0]), at[1]); };
  return reshape(compute({count, layout->values}, value, "decode"), shape);
}

}  // namespace kiln::ops
