#include "tests/schedule/small_intrinsics.h"

#include <fmt/format.h>

#include <mutex>

#include "tests/schedule/random_program.h"

namespace kiln::test {
namespace {

void register_for(DType dtype) {
  const auto add = [&](std::string_view name, std::string_view parameters, std::string_view description,
                       std::string_view implementation) {
    const std::string head = "func f" + fmt::format(fmt::runtime(parameters), to_string(dtype));
    register_intrinsic(fmt::format("{}_{}", name, to_string(dtype)),
                       fmt::format("{} {{ {} }}", head, description),
                       fmt::format("{} {{ {} }}", head, implementation));
  };
  add("copy", "(a: {0}[2]) -> (b: {0}[2])", "for i in range(2) { block b(vi: 2 = i) { b[vi] = a[vi] } }",
      "b[1] = a[1]  b[0] = a[0]");
  add("total", "(a: {0}[2]) -> (c: {0}[])",
      "for k in range(2) { block b(reduce vk: 2 = k) { reduce sum c[] with a[vk] } }",
      "c[] = c[] + (a[1] + a[0])");
  add("dot", "(a: {0}[2], b: {0}[2]) -> (c: {0}[])",
      "for k in range(2) { block b(reduce vk: 2 = k) { reduce sum c[] with a[vk] * b[vk] } }",
      "c[] = c[] + (a[1] * b[1] + a[0] * b[0])");
  add("row", "(a: {0}[2], b: {0}[2, 2]) -> (c: {0}[2])",
      R"(for j in range(2) { for k in range(2) {
           block b(vj: 2 = j, reduce vk: 2 = k) { reduce sum c[vj] with a[vk] * b[vk, vj] } } })",
      "vector for j in range(2) { c[j] = c[j] + a[1] * b[1, j] + a[0] * b[0, j] }");
}

}  // namespace

void register_small_intrinsics() {
  static std::once_flag registered;
  std::call_once(registered, [] { std::ranges::for_each(kFuzzedTypes, register_for); });
}

}  // namespace kiln::test
