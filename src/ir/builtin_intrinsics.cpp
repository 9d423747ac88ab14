#include "ir/builtin_intrinsics.h"

#include <fmt/format.h>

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

// Tensor cores take 16 x 8 x 16 at a time. Of each 16 x 8 tile of sums, a lane holds two neighbours in row
// lane // 4 and the two that are 8 rows below. For `load_matrix` each lane names 8 elements of a row.
constexpr std::string_view kMatrixProduct = R"(
func description(a: float16[{m}, 16], b: float16[{b_shape}]) -> (c: float32[{m}, {n}]) {{
  for i in range({m}) {{ for j in range({n}) {{ for k in range(16) {{
    block mma(vi: {m} = i, vj: {n} = j, reduce vk: 16 = k) {{
      reduce sum c[vi, vj] with float32(a[vi, vk]) * float32(b[{b_element}])
    }}
  }} }} }}
}}
func implementation(a: float16[{m}, 16], b: float16[{b_shape}]) -> (c: float32[{m}, {n}]) {{
  bound(threadIdx.x) for lane in range(32) {{
    alloc columns: float16[{n} // 2] local
    unrolled for j in range({n} // 16) {{
      vector for l in range(8) {{ columns[j * 8 + l] = {b_fragments} }}
    }}
    unrolled for i in range({m} // 16) {{
      alloc rows: float16[8] local
      vector for l in range(8) {{ rows[l] = load_matrix(a[i * 16 + lane % 16, lane // 16 * 8 + l]) }}
      unrolled for j in range({n} // 8) {{
        alloc sums: float32[4] local
        unrolled for h in range(2) {{
          vector for l in range(2) {{ sums[h * 2 + l] = {start} }}
        }}
        sums[ramp(0, 1, 4)] = mma(rows[ramp(0, 1, 8)], columns[ramp(j * 4, 1, 4)], sums[ramp(0, 1, 4)])
        unrolled for h in range(2) {{
          vector for l in range(2) {{ {finish} sums[h * 2 + l] }}
        }}
      }}
    }}
  }}
}})";

std::string matrix_product(int64_t m, int64_t n, bool is_row_major, bool is_long) {
  constexpr std::string_view kTotal = "c[i * 16 + h * 8 + lane // 4, j * 8 + lane % 4 * 2 + l]";
  return fmt::format(
      kMatrixProduct, fmt::arg("m", m), fmt::arg("n", n), fmt::arg("start", is_long ? "0.0" : kTotal),
      fmt::arg("finish", is_long ? fmt::format("reduce sum {} with", kTotal) : fmt::format("{} =", kTotal)),
      fmt::arg("b_shape", is_row_major ? fmt::format("16, {}", n) : fmt::format("{}, 16", n)),
      fmt::arg("b_element", is_row_major ? "vk, vj" : "vj, vk"),
      fmt::arg("b_fragments",
               is_row_major ? "load_matrix_transposed(b[lane % 16, j * 16 + lane // 16 * 8 + l])"
                            : "load_matrix(b[j * 16 + lane // 16 * 8 + lane % 8, lane // 8 % 2 * 8 + l])"));
}

}  // namespace

std::string warp_intrinsic_name(std::string_view instruction, int64_t rows, int64_t columns,
                                bool is_row_major, bool is_long) {
  return fmt::format("{}_{}x{}_{}{}", instruction, rows, columns, is_row_major ? "kn" : "nk",
                     is_long ? "_long" : "");
}

std::optional<std::string> builtin_intrinsic(std::string_view name) {
  if (name == "dot_64_f32") return std::string(kDotProduct);
  for (const int64_t rows : {16, 32, 64}) {
    for (const int64_t columns : {16, 32, 64}) {
      for (const bool is_row_major : {true, false}) {
        const bool is_long = name.ends_with("_long");
        if (name == warp_intrinsic_name("mma", rows, columns, is_row_major, is_long)) {
          return matrix_product(rows, columns, is_row_major, is_long);
        }
      }
    }
  }
  return std::nullopt;
}

}  // namespace kiln
