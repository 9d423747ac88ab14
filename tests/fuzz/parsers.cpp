// libFuzzer's entry points for every parser that Kiln has. KILN_FUZZ names the one to take.
// A parser may accept its input or throw an Error. An InternalError, or anything else, is a finding.
#include <cstdlib>
#include <map>
#include <ranges>

#include "cli/npz.h"
#include "ir/parser.h"
#include "ir/printer.h"
#include "onnx/source.h"
#include "runtime/encoding.h"
#include "runtime/file.h"
#include "support/bytes.h"
#include "support/containers.h"
#include "support/error.h"
#include "support/npy.h"
#include "tests/fuzz/mutation.h"

namespace kiln::test {
namespace {

/// ASan then checks that every element is there.
void read_all(const Array& array) {
  const std::string copy(text_of(bytes_of(array)));
  asm volatile("" : : "r"(copy.data()) : "memory");
}

/// What Kiln prints, it must read back.
void assert_reads_back(const std::string& text, const auto& read_and_print) {
  std::string again;
  try {
    again = read_and_print();
  } catch (const Error& error) {
    again = error.what();
  }
  if (again != text) fail<InternalError>("{}\nreads back as\n{}", text, again);
}

void fuzz_onnx(const Array& input) {
  const SourcePtr source = onnx::open(bytes_of(input));
  source->outline();
  for (const auto& [buffer, data] : source->to_graph({}, {}).constants) read_all(data);
}

/// No mutation gets past a checksum, so what does not start like a file is taken for its program alone.
/// The code is never loaded.
void fuzz_kiln(const Array& input) {
  static const Array blank(DType::U8, {1 << 16});
  runtime::Program program;
  if (runtime::starts_like_kiln_file(bytes_of(input))) {
    program = runtime::parse_kiln_file(input);
  } else {
    program = runtime::decode(bytes_of(input));
    KILN_ASSERT(std::ranges::equal(runtime::encode(program), bytes_of(input)));
    program.code = program.weights = blank;
  }
  const Model model(std::move(program), 1);
  model.dims();
  model.launches();
  model.memory();

  const auto some_size = [](const PortExtent& extent) {
    return std::holds_alternative<int64_t>(extent) ? std::get<int64_t>(extent) : 3;
  };
  Feeds feeds;
  for (const PortInfo& port : model.inputs()) {
    feeds[port.name] = Array::view(port.dtype, map(port.shape, some_size), blank.data());
  }
  model.output_shapes(feeds);
}

void fuzz_numpy(const Array& input) {
  if (text_of(bytes_of(input)).starts_with("PK")) {
    for (const auto& [name, array] : cli::parse_npz(bytes_of(input))) read_all(array);
  } else {
    const Array array = parse_npy(input);
    read_all(array);
    npy_header(array);
  }
}

void fuzz_ir(const Array& input) {
  for (const Function& function : parse_functions(text_of(bytes_of(input)))) {
    const std::string text = to_string(function);
    assert_reads_back(text, [&] { return to_string(parse_function(text)); });
  }
}

/// A padded product with an epilogue, which gives every primitive something to work on.
const Schedule& small_program() {
  static const Schedule schedule = [] {
    const Tensor a = placeholder({12, 14}, DType::F32, "a");
    const Tensor b = placeholder({16, 8}, DType::F32, "b");
    const auto pad = [&](const Indices& at) { return if_then_else(at[1] < 14, a(at), 0); };
    const Tensor p = compute({12, 16}, pad, "p", {"u", "v"});
    const Expr k = reduce_axis(16, "k");
    const auto product = [&](const Indices& at) { return sum(p(at[0], k) * b(k, at[1]), {k}); };
    const Tensor c = compute({12, 8}, product, "c");
    const Tensor d = compute({12, 8}, [&](const Indices& at) { return max(c(at), 0); }, "d", {"x", "y"});
    return Schedule({a, b}, {d});
  }();
  return schedule;
}

Schedule replayed(std::string_view trace) {
  Schedule schedule = small_program();
  schedule.replay(trace);
  return schedule;
}

void fuzz_trace(const Array& input) {
  const Schedule schedule = replayed(text_of(bytes_of(input)));
  const std::string text = schedule.to_string();
  assert_reads_back(text, [&] { return replayed(schedule.trace()).to_string(); });
  assert_reads_back(text, [&] { return to_string(parse_function(text)); });
}

/// The rules run too, since they compute with whatever numbers the string gives.
void fuzz_target(const Array& input) {
  emit(small_program(), "trace", {.target = std::string(text_of(bytes_of(input)))});
}

struct Parser {
  void (*parse)(const Array&);
  Mutation mutate;
};

Parser chosen_parser() {
  static const std::map<std::string_view, Parser> parsers = {
      {"onnx", {fuzz_onnx, mutate_protobuf}}, {"kiln", {fuzz_kiln, mutate_binary}},
      {"numpy", {fuzz_numpy, mutate_text}},   {"ir", {fuzz_ir, mutate_text}},
      {"trace", {fuzz_trace, mutate_text}},   {"target", {fuzz_target, mutate_text}}};
  const char* const name = std::getenv("KILN_FUZZ");
  if (name == nullptr || !parsers.contains(name)) {
    fail<InternalError>("set KILN_FUZZ to one of {}", fmt::join(std::views::keys(parsers), ", "));
  }
  return parsers.at(name);
}

}  // namespace

// NOLINTBEGIN(readability-identifier-naming)
extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  try {
    chosen_parser().parse(Array::view(DType::U8, {static_cast<int64_t>(size)}, data));
  } catch (const InternalError&) {
    throw;
  } catch (const Error& error) {
    KILN_ASSERT(is_utf8(error.what()));
  }
  return 0;
}

extern "C" size_t LLVMFuzzerCustomMutator(char* data, size_t size, size_t capacity, unsigned seed) {
  Generator random(seed);
  return chosen_parser().mutate({data, size}, random).copy(data, capacity);
}
// NOLINTEND(readability-identifier-naming)

}  // namespace kiln::test
