// libFuzzer's entry point for every parser that Kiln has. KILN_FUZZ names the one to take.
// A parser may accept its input or throw an Error. An InternalError, or anything else, is a finding.
#include <cstdio>
#include <cstdlib>
#include <map>

#include "cli/npy.h"
#include "cli/npz.h"
#include "driver/import.h"
#include "ir/parser.h"
#include "ir/printer.h"
#include "runtime/encoding.h"
#include "runtime/file.h"
#include "support/bytes.h"
#include "support/error.h"

namespace kiln {
namespace {

/// ASan then checks that every element is there.
void read_all(const Array& array) {
  const std::string copy(text_of(bytes_of(array)));
  asm volatile("" : : "r"(copy.data()) : "memory");
}

void fuzz_onnx(const Array& input) {
  for (const auto& [buffer, data] : import_graph(bytes_of(input), {}).constants) read_all(data);
  read_outline(bytes_of(input));
}

/// No mutation gets past a checksum, so what does not start like a file is taken for its program alone.
/// The code is never loaded.
void fuzz_kiln(const Array& input) {
  runtime::Program program;
  if (runtime::starts_like_kiln_file(bytes_of(input))) {
    program = runtime::parse_kiln_file(input);
  } else {
    program = runtime::decode(bytes_of(input));
    KILN_ASSERT(std::ranges::equal(runtime::encode(program), bytes_of(input)));
    program.code = program.weights = Array(DType::U8, {1 << 16});
  }
  const Model model(std::move(program), 1);
  model.dims();
  model.launches();
  model.memory();
}

void fuzz_npy(const Array& input) {
  const Array array = cli::parse_npy(input);
  read_all(array);
  cli::npy_header(array);
}

void fuzz_npz(const Array& input) {
  for (const auto& [name, array] : cli::parse_npz(bytes_of(input))) read_all(array);
}

void fuzz_ir(const Array& input) {
  for (const Function& function : parse_functions(text_of(bytes_of(input)))) to_string(function);
}

/// A padded product with an epilogue, which gives every primitive something to work on.
const Schedule& small_program() {
  static const Schedule schedule = [] {
    const Tensor a = placeholder({12, 14}, DType::F32, "a");
    const Tensor b = placeholder({16, 8}, DType::F32, "b");
    const auto pad = [&](const Indices& at) { return if_then_else(at[1] < 14, a(at), 0); };
    const Tensor p = compute({12, 16}, pad, "p", {"u", "v"});
    const Expr k = reduce_axis(16, "k");
    const Tensor c = compute({12, 8}, [&](const Indices& at) { return sum(p(at[0], k) * b(k, at[1]), {k}); }, "c");
    const Tensor d = compute({12, 8}, [&](const Indices& at) { return max(c(at), 0); }, "d", {"x", "y"});
    return Schedule({a, b}, {d});
  }();
  return schedule;
}

void fuzz_trace(const Array& input) {
  Schedule schedule = small_program();
  schedule.replay(text_of(bytes_of(input)));
  schedule.trace();
}

/// The rules run too, since they compute with whatever numbers the string gives.
void fuzz_target(const Array& input) {
  emit(small_program(), "trace", {.target = std::string(text_of(bytes_of(input)))});
}

auto chosen_parser() {
  const std::map<std::string_view, void (*)(const Array&)> parsers = {
      {"onnx", fuzz_onnx}, {"kiln", fuzz_kiln},   {"npy", fuzz_npy},      {"npz", fuzz_npz},
      {"ir", fuzz_ir},     {"trace", fuzz_trace}, {"target", fuzz_target}};
  const char* const name = std::getenv("KILN_FUZZ");
  if (name == nullptr || !parsers.contains(name)) {
    fail("set KILN_FUZZ to one of {}", fmt::join(std::views::keys(parsers), ", "));
  }
  return parsers.at(name);
}

}  // namespace
}  // namespace kiln

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  static const auto parser = kiln::chosen_parser();
  try {
    parser(kiln::Array::view(kiln::DType::U8, {static_cast<int64_t>(size)}, data));
  } catch (const kiln::InternalError&) {
    throw;
  } catch (const kiln::Error& error) {
    KILN_ASSERT(kiln::is_utf8(error.what()));
  }
  return 0;
}
