#include "runtime/sizes.h"

#include <algorithm>

#include "support/containers.h"
#include "support/error_kinds.h"
#include "support/integer.h"

namespace kiln::runtime {
namespace {

using Kind = Size::Kind;

/// Sizes share their operands, so the whole text of one can be exponentially long.
constexpr int kDeepestText = 8;

std::string_view spelling(Kind kind) {
  switch (kind) {
    case Kind::Add: return "+";
    case Kind::Sub: return "-";
    case Kind::Mul: return "*";
    case Kind::Div: return "/";
    case Kind::Mod: return "%";
    case Kind::Min: return "min";
    case Kind::Max: return "max";
    case Kind::Less: return "<";
    case Kind::Equal: return "==";
    default: KILN_UNREACHABLE();
  }
}

std::string to_text(const Program& program, SizeId id, int depth, bool parenthesize) {
  const Size& size = program.sizes[id];
  if (size.kind == Kind::Constant) return std::to_string(size.value);
  if (const auto dim = as_dim(size)) return program.dims[*dim].name;
  if (depth == kDeepestText) return "...";

  const bool infix = size.kind != Kind::Min && size.kind != Kind::Max;
  const std::string left = to_text(program, size.left, depth + 1, infix);
  const std::string right = to_text(program, size.right, depth + 1, infix);
  if (!infix) return fmt::format("{}({}, {})", spelling(size.kind), left, right);
  const std::string text = fmt::format("{} {} {}", left, spelling(size.kind), right);
  return parenthesize ? "(" + text + ")" : text;
}

}  // namespace

std::optional<size_t> as_dim(const Size& size) {
  if (size.kind != Kind::Dim) return std::nullopt;
  return static_cast<size_t>(size.value);
}

int64_t evaluate(const Size& size, std::span<const int64_t> dims, std::span<const int64_t> earlier) {
  if (size.kind == Kind::Constant) return size.value;
  if (const auto dim = as_dim(size)) return dims[*dim];

  const int64_t a = earlier[size.left];
  const int64_t b = earlier[size.right];
  switch (size.kind) {
    case Kind::Add: return checked_add(a, b);
    case Kind::Sub: return checked_add(a, checked_mul(b, -1));
    case Kind::Mul: return checked_mul(a, b);
    case Kind::Div: return floor_div(a, b);
    case Kind::Mod: return floor_mod(a, b);
    case Kind::Min: return std::min(a, b);
    case Kind::Max: return std::max(a, b);
    case Kind::Less: return a < b ? 1 : 0;
    case Kind::Equal: return a == b ? 1 : 0;
    default: KILN_UNREACHABLE();
  }
}

void enforce(const Check& check, std::span<const int64_t> sizes) {
  if (sizes[check.condition] != 0) return;
  std::string message = check.message;
  for (const auto& [number, text] : check.details) message += fmt::format("{}{}", sizes[number], text);
  fail<ConditionError>("{}", message);
}

size_t count_opening_checks(const Program& program) {
  const auto is_check = [](const Instruction& instruction) {
    return std::holds_alternative<Check>(instruction);
  };
  const auto first_other = std::ranges::find_if_not(program.instructions, is_check);
  return static_cast<size_t>(first_other - program.instructions.begin());
}

int64_t bytes_of_image(const Image& image, int64_t width, int64_t height) {
  constexpr int64_t kElementsPerTexel = 4;
  return checked_mul(checked_mul(width, height), kElementsPerTexel * size_of(image.dtype));
}

std::vector<bool> dims_set_by_inputs(const Program& program) {
  std::vector<bool> set(program.dims.size());
  const auto note = [&](const Port& input) {
    for (const SizeId extent : input.shape) {
      if (const auto dim = as_dim(program.sizes[extent])) set[*dim] = true;
    }
  };
  std::ranges::for_each(program.inputs, note);
  std::ranges::for_each(program.states, note, &State::input);
  return set;
}

std::vector<bool> dims_set_by_instructions(const Program& program) {
  std::vector<bool> set(program.dims.size());
  for (const Instruction& instruction : program.instructions) {
    if (const auto* read = std::get_if<ReadSize>(&instruction)) set[read->dim] = true;
    if (const auto* loop = std::get_if<Loop>(&instruction)) set[loop->counter] = true;
    if (const auto* draw = std::get_if<Draw>(&instruction)) set[draw->dim] = true;
  }
  return set;
}

std::vector<bool> outputs_allocated_by_instructions(const Program& program) {
  std::vector<bool> allocated(program.outputs.size());
  for (const Instruction& instruction : program.instructions) {
    const auto* allocate = std::get_if<Allocate>(&instruction);
    if (allocate == nullptr) continue;
    const Slot& slot = program.slots[allocate->slot];
    if (slot.kind == Slot::Kind::Output) allocated[slot.port] = true;
  }
  return allocated;
}

std::vector<bool> sizes_depending_on(const Program& program, const std::vector<bool>& dims) {
  std::vector<bool> depends;
  depends.reserve(program.sizes.size());
  for (const Size& size : program.sizes) {
    const auto dim = as_dim(size);
    depends.push_back(dim ? dims[*dim] : has_operands(size) && (depends[size.left] || depends[size.right]));
  }
  return depends;
}

std::vector<std::optional<int64_t>> fixed_sizes(const Program& program) {
  const auto varies =
      sizes_depending_on(program, map(program.dims, [](const Dim& dim) { return dim.min != dim.max; }));
  const auto dims = map(program.dims, &Dim::min);
  std::vector<int64_t> values(program.sizes.size());
  std::vector<std::optional<int64_t>> fixed(program.sizes.size());
  for (size_t i = 0; i < values.size(); ++i) {
    if (!varies[i]) fixed[i] = values[i] = evaluate(program.sizes[i], dims, values);
  }
  return fixed;
}

std::string size_to_string(const Program& program, SizeId size) { return to_text(program, size, 0, false); }

}  // namespace kiln::runtime
