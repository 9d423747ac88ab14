#include "targets/cpu/llvm/tile_emitter.h"

#include <llvm/IR/IntrinsicsX86.h>

namespace kiln::cpu {
namespace {

// The sums have the first four registers.
constexpr size_t kFirstLeft = size_t{kTilesAcross} * kTilesAcross;
constexpr size_t kFirstRight = kFirstLeft + kTilesAcross;
constexpr size_t kRegisters = kFirstRight + kTilesAcross;

// The layout of a description. Its first byte is the palette, 1.
constexpr int kDescriptionBytes = 64;
constexpr int kRowBytesAt = 16;
constexpr int kRowCountsAt = 48;

}  // namespace

void TileEmitter::configure(const TileProduct& product) {
  llvm::Function* const function = b_.GetInsertBlock()->getParent();
  if (description_ == nullptr) {
    llvm::IRBuilder<> at_entry(&function->getEntryBlock(), function->getEntryBlock().begin());
    description_ = at_entry.CreateAlloca(llvm::ArrayType::get(b_.getInt8Ty(), kDescriptionBytes));
    shapes_ = at_entry.CreateAlloca(b_.getInt64Ty());
    at_entry.CreateStore(b_.getInt64(0), shapes_);
  }
  // The three sides, as one number that is cheap to compare with the last configuration.
  llvm::Value* const shapes = exprs_.emit((product.height * 256 + product.width) * 256 + product.depth);
  auto* const changed = llvm::BasicBlock::Create(b_.getContext(), "reshape", function);
  auto* const ready = llvm::BasicBlock::Create(b_.getContext(), "shaped", function);
  b_.CreateCondBr(b_.CreateICmpNE(b_.CreateLoad(b_.getInt64Ty(), shapes_), shapes), changed, ready);

  b_.SetInsertPoint(changed);
  const auto write = [&](size_t offset, DType dtype, const Expr& value) {
    b_.CreateAlignedStore(exprs_.emit(cast(dtype, value)),
                          b_.CreateConstGEP1_64(b_.getInt8Ty(), description_, offset), llvm::Align(1));
  };
  for (size_t offset = 0; offset < kDescriptionBytes; offset += 8)
    write(offset, DType::I64, offset == 0 ? 1 : 0);
  for (size_t i = 0; i < kRegisters; ++i) {
    const bool is_left = i >= kFirstLeft && i < kFirstRight;
    write(kRowBytesAt + 2 * i, DType::U16, (is_left ? Expr(product.depth) : product.width) * 4);
    write(kRowCountsAt + i, DType::U8, i >= kFirstRight ? Expr(product.depth) : product.height);
  }
  b_.CreateIntrinsic(llvm::Intrinsic::x86_ldtilecfg, {}, {description_});
  b_.CreateStore(shapes, shapes_);
  b_.CreateBr(ready);
  b_.SetInsertPoint(ready);
}

void TileEmitter::move(llvm::Intrinsic::ID instruction, size_t tile_register, const TileProduct::Tile& tile) {
  const int size = size_of(tile.buffer.dtype());
  llvm::Value* const address =
      b_.CreateGEP(b_.getInt8Ty(), exprs_.address_of(tile.buffer), exprs_.emit(tile.origin * size));
  b_.CreateIntrinsic(instruction, {},
                     {b_.getInt8(tile_register), address, exprs_.emit(tile.row_stride * size)});
}

void TileEmitter::load_sums(const TileProduct& product) {
  configure(product);
  for (size_t i = 0; i < product.sums.size(); ++i) {
    if (product.zeroing) {
      b_.CreateIntrinsic(llvm::Intrinsic::x86_tilezero, {}, {b_.getInt8(i)});
    } else {
      move(llvm::Intrinsic::x86_tileloadd64, i, product.sums[i]);
    }
  }
}

void TileEmitter::multiply(const TileProduct& product) {
  const auto instruction = is_float(product.sums[0].buffer.dtype()) ? llvm::Intrinsic::x86_tdpbf16ps
                                                                    : llvm::Intrinsic::x86_tdpbusd;
  // Registers are not renamed, so each is loaded as late as can be, when its last use is long past.
  for (size_t left = 0; left < product.lefts.size(); ++left) {
    move(llvm::Intrinsic::x86_tileloadd64, kFirstLeft + left, product.lefts[left]);
    for (size_t right = 0; right < product.rights.size(); ++right) {
      if (left == 0) move(llvm::Intrinsic::x86_tileloadd64, kFirstRight + right, product.rights[right]);
      b_.CreateIntrinsic(instruction, {},
                         {b_.getInt8(left * product.rights.size() + right), b_.getInt8(kFirstLeft + left),
                          b_.getInt8(kFirstRight + right)});
    }
  }
}

void TileEmitter::store_sums(const TileProduct& product) {
  for (size_t i = 0; i < product.sums.size(); ++i)
    move(llvm::Intrinsic::x86_tilestored64, i, product.sums[i]);
}

void TileEmitter::release() {
  if (description_ != nullptr) b_.CreateIntrinsic(llvm::Intrinsic::x86_tilerelease, {}, {});
}

}  // namespace kiln::cpu
