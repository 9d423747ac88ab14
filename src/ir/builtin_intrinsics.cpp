#include "ir/builtin_intrinsics.h"

#include <fmt/format.h>

#include <array>

namespace kiln {
namespace {

// A reduction along a vector, which `vectorize` cannot express: sixteen lanes of products, added as a tree.
constexpr std::string_view kDotProduct = R"(
func description(a: float32[64], b: float32[64]) -> (c: float32[]) {
  for k in range(64) {
    block dot(reduce vk: 64 = k) {
      reduce sum c[] with a[vk] * b[vk]
    }
  }
}
func implementation(a: float32[64], b: float32[64]) -> (c: float32[]) {
  alloc lanes: float32[16] local
  vector for l in range(16) { lanes[l] = a[l] * b[l] }
  unrolled for v in range(3) from 1 {
    vector for l in range(16) { lanes[l] = fma(a[v * 16 + l], b[v * 16 + l], lanes[l]) }
  }
  vector for l in range(8) { lanes[l] = lanes[l] + lanes[l + 8] }
  vector for l in range(4) { lanes[l] = lanes[l] + lanes[l + 4] }
  c[] = c[] + ((lanes[0] + lanes[2]) + (lanes[1] + lanes[3]))
})";

constexpr std::string_view kByteProduct = R"(
func description(a: {0}[4], b: int8[4]) -> (c: int32[]) {{
  for k in range(4) {{
    block dot(reduce vk: 4 = k) {{
      reduce sum c[] with int32(a[vk]) * int32(b[vk])
    }}
  }}
}}
func implementation(a: {0}[4], b: int8[4]) -> (c: int32[]) {{
  c[] = dot(a[ramp(0, 1, 4)], b[ramp(0, 1, 4)], c[])
}})";

// Tensor cores take 16 rows and 8 columns at a time. The lanes of a warp stand in eight quads. Of each 8 x 8
// part of the sums, a quad holds a row, and its members two neighbours each. Of each part of an operand that
// is 16 bytes deep, a quad holds a row or a column, and its members a word each. For `load_matrix` each lane
// names 16 bytes of a row.
constexpr std::string_view kMatrixProduct = R"(
func description(a: {a}[{m}, {k}], b: {b}[{b_shape}]) -> (c: {c}[{m}, {n}]) {{
  for i in range({m}) {{ for j in range({n}) {{ for k in range({k}) {{
    block mma(vi: {m} = i, vj: {n} = j, reduce vk: {k} = k) {{
      reduce sum c[vi, vj] with {c}(a[vi, vk]) * {c}(b[{b_element}])
    }}
  }} }} }}
}}
func implementation(a: {a}[{m}, {k}], b: {b}[{b_shape}]) -> (c: {c}[{m}, {n}]) {{
  {enter_warp}
    alloc columns: {b}[{n} // 16 * {chunk}] local
    unrolled for j in range({n} // 16) {{ {fetch_columns} }}
    unrolled for i in range({m} // 16) {{
      alloc rows: {a}[{chunk}] local
      {fetch_rows}
      unrolled for j in range({n} // 8) {{
        alloc sums: {c}[4] local
        unrolled for h in range(2) {{
          vector for l in range(2) {{ sums[h * 2 + l] = {start} }}
        }}
        sums[ramp(0, 1, 4)] =
            mma(rows[ramp(0, 1, {chunk})], columns[ramp(j * {half}, 1, {half})], sums[ramp(0, 1, 4)])
        unrolled for h in range(2) {{
          vector for l in range(2) {{ {finish} sums[h * 2 + l] }}
        }}
      }}
    }}
  {leave_warp}
}})";

struct MatrixInstruction {
  std::string_view name;
  std::string_view left;
  std::string_view right;
  std::string_view sums;
  /// How many factors 16 bytes hold.
  int chunk;
};

constexpr auto kMatrixInstructions = std::to_array<MatrixInstruction>({
    {"mma", "float16", "float16", "float32", 8},
    {"mma_bf16", "bfloat16", "bfloat16", "float32", 8},
    {"mma_u8", "uint8", "int8", "int32", 16},
    {"mma_s8", "int8", "int8", "int32", 16},
});

class MatrixProductWriter {
 public:
  MatrixProductWriter(const MatrixInstruction& instruction, const WarpProduct& product)
      : types_(instruction), product_(product) {}

  std::string text() const {
    const bool is_long = product_.is_long;
    const std::string total = fill("c[i * 16 + h * 8 + {quad}, j * 8 + {member} * 2 + l]");
    return fmt::format(
        kMatrixProduct, fmt::arg("a", types_.left), fmt::arg("b", types_.right), fmt::arg("c", types_.sums),
        fmt::arg("m", product_.rows), fmt::arg("n", product_.columns), fmt::arg("k", 2 * types_.chunk),
        fmt::arg("chunk", types_.chunk), fmt::arg("half", types_.chunk / 2),
        fmt::arg("b_shape", in_right(std::to_string(2 * types_.chunk), std::to_string(product_.columns))),
        fmt::arg("b_element", in_right("vk", "vj")), fmt::arg("fetch_rows", fetch_rows()),
        fmt::arg("fetch_columns", fetch_columns()), fmt::arg("start", is_long ? "0.0" : total),
        fmt::arg("finish", is_long ? fmt::format("reduce sum {} with", total) : total + " ="),
        fmt::arg("enter_warp", product_.is_in_quads ? "bound(threadIdx.y) for quad in range(8) { "
                                                      "bound(threadIdx.x) for member in range(4) {"
                                                    : "bound(threadIdx.x) for lane in range(32) {"),
        fmt::arg("leave_warp", product_.is_in_quads ? "} }" : "}"));
  }

 private:
  std::string fill(const std::string& text) const {
    const bool in_quads = product_.is_in_quads;
    return fmt::format(fmt::runtime(text), fmt::arg("lane", in_quads ? "(quad * 4 + member)" : "lane"),
                       fmt::arg("quad", in_quads ? "quad" : "lane // 4"),
                       fmt::arg("member", in_quads ? "member" : "lane % 4"), fmt::arg("chunk", types_.chunk),
                       fmt::arg("word", types_.chunk / 4));
  }

  std::string in_right(const std::string& step, const std::string& column) const {
    return product_.is_row_major ? step + ", " + column : column + ", " + step;
  }

  std::string by_words(const std::string& target, const std::string& source) const {
    return fill("unrolled for w in range(4) {{ unrolled for l in range({word}) {{ " + target +
                "w * {word} + l] = " + source + " }} }}");
  }

  std::string by_matrices(const std::string& target, const std::string& source) const {
    return fill("vector for l in range({chunk}) {{ " + target + "l] = " + source + " }}");
  }

  std::string fetch_rows() const {
    if (product_.has_left_in_registers) {
      return by_words("rows[", "a[i * 16 + w % 2 * 8 + {quad}, w // 2 * {chunk} + {member} * {word} + l]");
    }
    return by_matrices("rows[", "load_matrix(a[i * 16 + {lane} % 16, {lane} // 16 * {chunk} + l])");
  }

  std::string fetch_columns() const {
    const std::string target = "columns[j * {chunk} + ";
    if (product_.has_right_in_registers) {
      const std::string element =
          in_right("w % 2 * {chunk} + {member} * {word} + l", "j * 16 + w // 2 * 8 + {quad}");
      return by_words(target, "b[" + element + "]");
    }
    return by_matrices(
        target,
        product_.is_row_major
            ? "load_matrix_transposed(b[{lane} % 16, j * 16 + {lane} // 16 * 8 + l])"
            : "load_matrix(b[j * 16 + {lane} // 16 * 8 + {lane} % 8, {lane} // 8 % 2 * {chunk} + l])");
  }

  const MatrixInstruction& types_;
  const WarpProduct& product_;
};

std::optional<std::string> matrix_product(std::string_view name, const MatrixInstruction& instruction) {
  const std::string parts = std::string(name) + "_";
  const auto has = [&](const char* part) { return parts.find(part) != std::string::npos; };
  WarpProduct product{.instruction = instruction.name,
                      .is_row_major = has("_kn_"),
                      .has_left_in_registers = has("_a_"),
                      .has_right_in_registers = has("_b_"),
                      .is_in_quads = has("_quads_"),
                      .is_long = has("_long_")};
  if (instruction.sums == "int32" && (product.is_row_major || product.is_long)) return std::nullopt;
  for (product.rows = 16; product.rows <= 64; product.rows *= 2) {
    for (product.columns = 16; product.columns <= 64; product.columns *= 2) {
      if (name == product.name()) return MatrixProductWriter(instruction, product).text();
    }
  }
  return std::nullopt;
}

}  // namespace

std::string WarpProduct::name() const {
  return fmt::format("{}_{}x{}_{}{}{}{}{}", instruction, rows, columns, is_row_major ? "kn" : "nk",
                     has_left_in_registers ? "_a" : "", has_right_in_registers ? "_b" : "",
                     is_in_quads ? "_quads" : "", is_long ? "_long" : "");
}

std::optional<std::string> builtin_intrinsic(std::string_view name) {
  if (name == "dot_64_f32") return std::string(kDotProduct);
  if (name == "dot_4_u8") return fmt::format(kByteProduct, "uint8");
  if (name == "dot_4_s8") return fmt::format(kByteProduct, "int8");
  for (const MatrixInstruction& instruction : kMatrixInstructions) {
    if (auto text = matrix_product(name, instruction)) return text;
  }
  return std::nullopt;
}

}  // namespace kiln
