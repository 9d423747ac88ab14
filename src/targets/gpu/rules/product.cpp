#include "targets/gpu/rules/product.h"

#include "arith/typical.h"
#include "compute/pattern.h"
#include "support/containers.h"

namespace kiln::gpu {
namespace {

int64_t size_of(const std::vector<Axis>& axes) { return typical(element_count(extents_of(axes))); }
bool is_real(const Axis& axis) { return !is_int(axis.extent, 1); }

/// The number of each iterator's group. Their order is that of the dimensions of the copies.
std::vector<int64_t> groups_of(const Schedule& s, BlockRef block, const Product& product, bool fuses_steps) {
  constexpr int64_t kBatch = 0;
  constexpr int64_t kRows = 1;
  constexpr int64_t kFirstStep = 3;
  const int64_t columns = product.is_row_major() ? kFirstStep + std::ssize(product.steps) : 2;
  return map(s.state().find(block).block().iterators, [&](const Iterator& iterator) -> int64_t {
    if (uses(vars_of(product.rows), iterator.var)) return kRows;
    if (uses(vars_of(product.columns), iterator.var)) return columns;
    if (!iterator.is_reduction) return kBatch;
    const size_t step = index_of(vars_of(product.steps), iterator.var);
    return kFirstStep + (fuses_steps || step == product.steps.size() ? 0 : static_cast<int64_t>(step));
  });
}

/// The blocks that write the product's two factors.
std::vector<BlockRef> operands_of(const Schedule& s, BlockRef block) {
  return map(stage_of(s, block).value().loads(),
             [&](const Expr& load) { return ref_of(s.state().writers_of(load->buffer())[0].block()); });
}

}  // namespace

int64_t Product::batches() const { return size_of(stage.axes) / std::max<int64_t>(height() * width(), 1); }
int64_t Product::height() const { return size_of(rows); }
int64_t Product::width() const { return size_of(columns); }
int64_t Product::depth() const { return size_of(steps); }

bool Product::is_contiguous(const Expr& load, const std::vector<Axis>& axes) const {
  return !axes.empty() && moves_by_one(stage, load, axes.back());
}

bool Product::has_vectors_of_steps() const {
  return is_contiguous(left, steps) && !uses_any(left->operands.back(), vars_of(rows));
}

std::optional<Product> match_product(const Stage& stage) {
  if (pattern_of(stage) != Pattern::Contraction) return std::nullopt;
  const Factors factors = factors_of(stage).value();
  Product product{stage, factors.first, factors.second};
  const auto own_axes = [&](const Expr& load, const Expr& other) {
    return filter(stage.axes, [&](const Axis& axis) {
      return is_real(axis) && uses(load, axis.var) && !uses(other, axis.var);
    });
  };
  if (uses(vars_of(own_axes(product.left, product.right)), stage.axes[*contiguous_axis(stage)].var)) {
    std::swap(product.left, product.right);
  }
  product.rows = own_axes(product.left, product.right);
  product.columns = own_axes(product.right, product.left);
  product.steps = filter(stage.reduce_axes, is_real);
  // A step that only one factor takes could not be padded.
  const auto is_shared = [&](const Axis& axis) {
    return uses(product.left, axis.var) && uses(product.right, axis.var);
  };
  return std::ranges::all_of(product.steps, is_shared) ? std::optional(product) : std::nullopt;
}

PaddedProduct::PaddedProduct(Schedule& s, BlockRef contraction, const Product& product, TileShape tile,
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
