#pragma once

#include "targets/cpu/llvm/expr_emitter.h"
#include "targets/cpu/tile_products.h"

namespace kiln::cpu {

/// Emits AMX's instructions into one function. The shapes of the registers are a state of the processor,
/// which is set where a product's differ from the last, and given up when the function ends.
class TileEmitter {
 public:
  TileEmitter(llvm::IRBuilder<>& builder, ExprEmitter& exprs) : b_(builder), exprs_(exprs) {}

  void load_sums(const TileProduct& product);
  void multiply(const TileProduct& product);
  void store_sums(const TileProduct& product);
  /// Before the function returns.
  void release();

 private:
  void configure(const TileProduct& product);
  void move(llvm::Intrinsic::ID instruction, size_t tile_register, const TileProduct::Tile& tile);

  llvm::IRBuilder<>& b_;
  ExprEmitter& exprs_;
  /// The 64 bytes that describe the registers, and the shapes that they were last loaded with.
  llvm::AllocaInst* description_ = nullptr;
  llvm::AllocaInst* shapes_ = nullptr;
};

}  // namespace kiln::cpu
