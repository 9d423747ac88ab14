// The dot-product instructions of CPUs, as a table. Each row gives the types of two factors, and how many
// steps a lane adds up. Graph passes lay operands out to suit a row, rules leave room for its temporaries,
// and the code generator picks the instruction.
#include "targets/cpu/dots.h"

#include "ir/traverse.h"
#include "support/containers.h"
#include "targets/cpu/tile_products.h"

namespace kiln::cpu {
namespace {

/// LLVM finds the instruction for such a product by itself, as in a depthwise convolution.
bool multiplies_widened_integers(const Expr& expr) {
  const auto is_widened = [](const Expr& factor) {
    return factor->op == Op::Cast && is_integer(factor->operands[0].dtype()) &&
           size_of(factor->operands[0].dtype()) <= 2;
  };
  return expr->op == Op::Mul && expr.dtype() == DType::I32 && expr->type.lanes > 1 &&
         std::ranges::all_of(expr->operands, is_widened);
}

}  // namespace

std::vector<DotInstruction> dot_instructions(const Machine& machine) {
  using enum DType;
  const int columns = machine.arch.vector_bytes / 4;
  std::vector<DotInstruction> rows;
  const auto add = [&](const std::string& name, DType left, DType right, int temporaries = 0) {
    rows.push_back({.name = name,
                    .left = left,
                    .right = right,
                    .sums = is_float(left) ? F32 : I32,
                    .columns = columns,
                    .depth = 4 / size_of(left),
                    .temporaries = temporaries});
  };
  const auto has = [&](const std::string& extension) { return contains(machine.extensions, extension); };

  if (const std::string vnni = columns == 16 ? "avx512vnni" : "avxvnni"; has(vnni)) {
    add(vnni, U8, I8);
    add(vnni, I8, U8);
  } else if (has("dotprod")) {
    add("dotprod", I8, I8);
  } else {
    if (contains(machine.arch.features, "ssse3")) {
      // The instruction for bytes saturates its pairs of products at 16 bits, and 2 * -128 * 128 just fits.
      add("pmaddubsw", I8, U4, 2);
      add("pmaddubsw", I8, U8, 2);
      rows.back().largest_right = 128;
    }
    add("widening", I16, I8, 2);
  }
  for (const std::string extension : {"avx512bf16", "bf16"}) {
    if (has(extension)) add(extension, BF16, BF16);
  }
  // AMX multiplies whole tiles, of operands that lie as the instruction for one vector has them.
  const auto add_tiles = [&](const std::string& name, DType left, DType right) {
    if (!has(name)) return;
    add(name, left, right);
    rows.back().rows = kTileSide;
    rows.back().depth *= kTileSide;
  };
  add_tiles("amx-int8", U8, I8);
  add_tiles("amx-bf16", BF16, BF16);
  return rows;
}

Machine as_needed_by(const Function& function, Machine machine) {
  std::vector<DType> in_vectors;
  walk_exprs(function.body, [&](const Expr& expr) {
    if (expr->op == Op::Dot || multiplies_widened_integers(expr)) append_unique(in_vectors, expr.dtype());
  });
  const std::vector<DType> in_tiles =
      map(find_tile_products(function, machine.info),
          [](const TileProduct& product) { return product.sums[0].buffer.dtype(); });
  std::erase_if(machine.info.dot_instructions, [&](const DotInstruction& row) {
    return !contains(row.rows > 1 ? in_tiles : in_vectors, row.sums);
  });
  std::erase_if(machine.extensions, [&](const std::string& extension) {
    return !contains(map(machine.info.dot_instructions, &DotInstruction::name), extension);
  });
  return machine;
}

}  // namespace kiln::cpu
