#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <string_view>

namespace kiln {

// clang-format off
/// The type of a tensor's elements. The numbers are stored in .kiln files, and mean nothing else.
enum class DType : uint8_t {
  Bool, I8, I16, I32, I64, U8, U16, U32, U64, F16, F32, F64,
  BF16, F8E4M3, F8E4M3UZ, F8E5M2, F8E5M2UZ, F8E8M0, F6E2M3, F6E3M2, F4E2M1, I4, U4, I2, U2,
};
// clang-format on

/// All that is known of a type outside the code generators.
struct TypeTraits {
  enum class Kind : uint8_t { Bool, Signed, Unsigned, Float };

  DType dtype;
  Kind kind;
  /// A Bool takes 8, and holds 0 or 1. A type of fewer has a byte for each element, with zeros above its
  /// bits.
  int bits;
  /// The type in which operators add it up.
  DType accumulator;
  /// Its name in NumPy or in ml_dtypes, which is also Kiln's.
  std::string_view name;
  /// As a .npy file describes it, less the byte order.
  std::string_view npy_code;
  /// ONNX's `TensorProto.DataType`, which is also the C interface's `kiln_dtype`.
  int onnx_code;
  /// DLPack's `DLDataTypeCode`. A type of fewer than 8 bits passes as bytes.
  uint8_t dlpack_code;
};

/// A row for each type, at its number.
inline constexpr auto kTypes = std::to_array<TypeTraits>({
    {DType::Bool, TypeTraits::Kind::Bool, 8, DType::Bool, "bool", "b1", 9, 6},
    {DType::I8, TypeTraits::Kind::Signed, 8, DType::I8, "int8", "i1", 3, 0},
    {DType::I16, TypeTraits::Kind::Signed, 16, DType::I16, "int16", "i2", 5, 0},
    {DType::I32, TypeTraits::Kind::Signed, 32, DType::I32, "int32", "i4", 6, 0},
    {DType::I64, TypeTraits::Kind::Signed, 64, DType::I64, "int64", "i8", 7, 0},
    {DType::U8, TypeTraits::Kind::Unsigned, 8, DType::U8, "uint8", "u1", 2, 1},
    {DType::U16, TypeTraits::Kind::Unsigned, 16, DType::U16, "uint16", "u2", 4, 1},
    {DType::U32, TypeTraits::Kind::Unsigned, 32, DType::U32, "uint32", "u4", 12, 1},
    {DType::U64, TypeTraits::Kind::Unsigned, 64, DType::U64, "uint64", "u8", 13, 1},
    {DType::F16, TypeTraits::Kind::Float, 16, DType::F32, "float16", "f2", 10, 2},
    {DType::F32, TypeTraits::Kind::Float, 32, DType::F32, "float32", "f4", 1, 2},
    {DType::F64, TypeTraits::Kind::Float, 64, DType::F64, "float64", "f8", 11, 2},
    {DType::BF16, TypeTraits::Kind::Float, 16, DType::F32, "bfloat16", "V2", 16, 4},
    {DType::F8E4M3, TypeTraits::Kind::Float, 8, DType::F32, "float8_e4m3fn", "V1", 17, 10},
    {DType::F8E4M3UZ, TypeTraits::Kind::Float, 8, DType::F32, "float8_e4m3fnuz", "V1", 18, 11},
    {DType::F8E5M2, TypeTraits::Kind::Float, 8, DType::F32, "float8_e5m2", "V1", 19, 12},
    {DType::F8E5M2UZ, TypeTraits::Kind::Float, 8, DType::F32, "float8_e5m2fnuz", "V1", 20, 13},
    {DType::F8E8M0, TypeTraits::Kind::Float, 8, DType::F32, "float8_e8m0fnu", "V1", 24, 14},
    {DType::F6E2M3, TypeTraits::Kind::Float, 6, DType::F32, "float6_e2m3fn", "V1", 27, 1},
    {DType::F6E3M2, TypeTraits::Kind::Float, 6, DType::F32, "float6_e3m2fn", "V1", 28, 1},
    {DType::F4E2M1, TypeTraits::Kind::Float, 4, DType::F32, "float4_e2m1fn", "V1", 23, 1},
    {DType::I4, TypeTraits::Kind::Signed, 4, DType::I4, "int4", "V1", 22, 1},
    {DType::U4, TypeTraits::Kind::Unsigned, 4, DType::U4, "uint4", "V1", 21, 1},
    {DType::I2, TypeTraits::Kind::Signed, 2, DType::I2, "int2", "V1", 26, 1},
    {DType::U2, TypeTraits::Kind::Unsigned, 2, DType::U2, "uint2", "V1", 25, 1},
});

constexpr const TypeTraits& traits(DType dtype) { return kTypes.at(static_cast<size_t>(dtype)); }

/// NumPy's name for the type, such as "float32".
constexpr std::string_view to_string(DType dtype) { return traits(dtype).name; }
DType parse_dtype(std::string_view name);

/// Bytes per element.
constexpr int size_of(DType dtype) { return (traits(dtype).bits + 7) / 8; }

constexpr bool is_float(DType dtype) { return traits(dtype).kind == TypeTraits::Kind::Float; }
constexpr bool is_signed(DType dtype) { return traits(dtype).kind == TypeTraits::Kind::Signed; }
constexpr bool is_unsigned(DType dtype) { return traits(dtype).kind == TypeTraits::Kind::Unsigned; }
constexpr bool is_integer(DType dtype) { return is_signed(dtype) || is_unsigned(dtype); }

}  // namespace kiln
