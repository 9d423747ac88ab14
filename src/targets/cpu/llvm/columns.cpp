#include "targets/cpu/llvm/columns.h"

#include <bit>
#include <map>

#include "arith/access.h"
#include "support/containers.h"

namespace kiln::cpu {
namespace {

constexpr size_t kFewestColumns = 2;

/// Strided loads that differ only in a constant offset. `members` maps each offset to its load, and to the
/// first statement that has it.
struct Family {
  Expr pattern;
  std::map<int64_t, std::pair<Expr, size_t>> members;
};

bool is_strided(const Expr& load) {
  const Expr& index = load->operands[0];
  return index->op == Op::Ramp && is_index(index->operands[0]) && !index->reads_memory &&
         !is_int(index->operands[1], 1) && load.dtype() != DType::Bool &&
         std::has_single_bit(static_cast<unsigned>(load->type.lanes));
}

void note(const Expr& load, size_t position, std::vector<Family>& families) {
  const Expr& index = load->operands[0];
  const Linear first = Linear::of(index->operands[0]);
  const Expr pattern = kiln::load(
      load->buffer(), {ramp((first - first.constant()).expr(), index->operands[1], index->type.lanes)});
  auto family =
      std::ranges::find_if(families, [&](const Family& other) { return equal(other.pattern, pattern); });
  if (family == families.end()) family = families.insert(family, {pattern});
  family->members.try_emplace(first.constant(), load, position);
}

}  // namespace

std::vector<Columns> find_columns(const std::vector<Stmt>& statements) {
  std::vector<Family> families;
  for (size_t i = 0; i < statements.size(); ++i) {
    const auto* store = statements[i].as<Store>();
    if (store != nullptr ? store->mask.defined() : statements[i].as<Let>() == nullptr) continue;
    for_each_own_expr(statements[i], [&](const Expr& value) {
      search(value, [&](const Expr& node) {
        if (node->op == Op::Load && is_strided(node)) note(node, i, families);
        return node->reads_memory && node->op != Op::IfThenElse;
      });
    });
  }
  if (families.empty()) return {};

  std::vector<Columns> found;
  const std::vector<Buffer> written = buffers_written(sequence(statements));
  for (const auto& [pattern, members] : families) {
    if (contains(written, pattern->buffer())) continue;
    for (auto next = members.begin(); next != members.end();) {
      int64_t run = 1;
      while (run < pattern->type.lanes && members.contains(next->first + run)) ++run;
      Columns columns{.position = statements.size()};
      for (; columns.loads.size() < std::bit_floor(static_cast<size_t>(run)); ++next) {
        columns.loads.push_back(next->second.first);
        columns.position = std::min(columns.position, next->second.second);
      }
      if (columns.loads.size() >= kFewestColumns) found.push_back(std::move(columns));
    }
  }
  return found;
}

}  // namespace kiln::cpu
