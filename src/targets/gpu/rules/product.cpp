#include "targets/gpu/rules/product.h"

#include "arith/typical.h"
#include "compute/pattern.h"
#include "support/containers.h"

namespace kiln::gpu {
namespace {

/// Whether the operand moves by one element along the last of the axes.
bool is_contiguous(const Contraction& product, const Operand& operand, const std::vector<Axis>& axes) {
  return !axes.empty() && moves_by_one(product.stage, operand.load, axes.back());
}

/// The number of each iterator's group. Their order is that of the dimensions of the copies.
std::vector<int64_t> groups_of(const Schedule& s, BlockRef block, const Contraction& product,
                               bool fuses_steps) {
  constexpr int64_t kBatch = 0;
  constexpr int64_t kRows = 1;
  constexpr int64_t kColumnsBeforeSteps = 2;
  constexpr int64_t kFirstStep = 3;
  const int64_t columns =
      is_row_major(product) ? kFirstStep + std::ssize(product.steps()) : kColumnsBeforeSteps;
  return map(s.state().find(block).block().iterators, [&](const Iterator& iterator) -> int64_t {
    if (uses(vars_of(product.rows()), iterator.var)) return kRows;
    if (uses(vars_of(product.columns()), iterator.var)) return columns;
    if (!iterator.is_reduction) return kBatch;
    const size_t step = index_of(vars_of(product.steps()), iterator.var);
    return kFirstStep + (fuses_steps || step == product.steps().size() ? 0 : static_cast<int64_t>(step));
  });
}

/// The blocks that write the product's two operands.
std::vector<BlockRef> operands_of(const Schedule& s, BlockRef block) {
  return map(stage_of(s, block).value().loads(),
             [&](const Expr& load) { return ref_of(s.state().writers_of(load->buffer())[0].block()); });
}

}  // namespace

MatrixSizes sizes_of(const Contraction& product) {
  return {typical_count(product.batch), typical_count(product.rows()), typical_count(product.columns())};
}

bool has_tiles(const Contraction& product) {
  // A step that only one operand takes could not be padded.
  const auto is_shared = [&](const Axis& step) {
    return uses(product.left.load, step.var) && uses(product.right.load, step.var);
  };
  const MatrixSizes sizes = sizes_of(product);
  const std::vector<Axis> steps = product.steps();
  return sizes.height > 1 && sizes.width > 1 && !steps.empty() && std::ranges::all_of(steps, is_shared);
}

bool has_vectors_of_steps(const Contraction& product) {
  return is_contiguous(product, product.left, product.steps()) &&
         !uses_any(product.left.load->operands.back(), vars_of(product.rows()));
}

bool is_row_major(const Contraction& product) {
  return is_contiguous(product, product.right, product.columns()) ||
         !is_contiguous(product, product.right, product.steps());
}

PaddedProduct::PaddedProduct(Schedule& s, BlockRef contraction, const Contraction& product, TileShape tile,
                             Options options)
    : block(contraction) {
  s.group_einsum(block, groups_of(s, block, product, options.fuses_steps));
  const std::vector<BlockRef> grouped = operands_of(s, block);
  const BlockRef scatter = s.get_consumers(block)[0];
  const size_t spatial = own_loops(s, block).spatial.size();
  std::vector<int64_t> multiples(s.get_loops(block).size(), 1);
  multiples[spatial - 2] = tile.rows;
  multiples[spatial - 1] = tile.columns;
  multiples.back() = tile.steps;
  s.pad_einsum(block, multiples);

  const std::vector<BlockRef> padded = operands_of(s, block);
  for (size_t i = 0; i < padded.size(); ++i) {
    if (padded[i] != grouped[i]) s.compute_inline(grouped[i]);
  }
  left = padded[0];
  right = padded[1];
  if (const BlockRef crop = s.get_consumers(block)[0]; crop != scatter) s.compute_inline(crop);
  result = options.fuses_epilogue ? absorb_epilogue(s, scatter) : scatter;
  s.set_scope(block, Scope::Local);

  const OwnLoops loops = own_loops(s, block);
  batch = {loops.spatial.begin(), loops.spatial.end() - 2};
  rows = loops.spatial[spatial - 2];
  columns = loops.spatial[spatial - 1];
  steps = loops.reduction;
}

}  // namespace kiln::gpu
