#pragma once

#include <llvm/IR/IRBuilder.h>

#include <unordered_map>

#include "ir/stmt.h"
#include "support/function_ref.h"
#include "targets/cpu/machine.h"

namespace kiln::cpu {

/// Emits expressions and memory accesses into one LLVM function. Vectors are explicit, and no fast-math
/// flag is set: the code computes what the IR says.
class ExprEmitter {
 public:
  /// `small_codes` are as `find_small_codes` gives them.
  ExprEmitter(llvm::IRBuilder<>& builder, const Machine& machine, const BufferSet& small_codes)
      : b_(builder), machine_(machine), small_codes_(small_codes) {}

  void define(const Expr& var, llvm::Value* value) { vars_[var->variable().id] = value; }
  void define(const Buffer& buffer, llvm::Value* address) { buffers_[buffer] = address; }
  llvm::Value* address_of(const Buffer& buffer) const { return buffers_.at(buffer); }

  llvm::Value* emit(const Expr& expr);
  void emit(const Store& store);
  /// Stores vectors of one length with their lanes in turn, from the element `first` on.
  void store_interleaved(const Buffer& buffer, const Expr& first, llvm::ArrayRef<llvm::Value*> vectors);
  /// Reads the loads of `Columns` now, and has their values stand for them until they are dropped.
  void load_columns(const std::vector<Expr>& loads);
  void drop_columns(const std::vector<Expr>& loads);

  llvm::Type* type_of(Type type) const;
  /// The type in memory, where a bool is a byte.
  llvm::Type* stored_type_of(Type type) const;

 private:
  // expr_emitter.cpp
  llvm::Value* value(const Expr& expr);
  llvm::Value* compute(const Expr& expr);
  llvm::Value* convert(llvm::Value* x, Type from, Type to);
  llvm::Value* float_operation(Op op, llvm::ArrayRef<llvm::Value*> x);
  llvm::Value* integer_operation(const Expr& expr, llvm::Value* a, llvm::Value* b);
  llvm::Value* divide(Op op, DType dtype, llvm::Value* a, llvm::Value* b,
                      std::optional<int64_t> known_divisor);
  llvm::Value* call_per_lane(llvm::StringRef name, llvm::Value* x);

  // memory_emitter.cpp
  llvm::Value* load(const Expr& expr);
  llvm::Value* load_vector(const Buffer& buffer, const Expr& index);
  llvm::Value* look_up_bytes(const Buffer& table, const Expr& index);
  void store_vector(const Buffer& buffer, const Expr& index, llvm::Value* stored);
  llvm::Value* element_address(const Buffer& buffer, llvm::Value* index);
  bool is_register_tile(const Buffer& buffer, const Expr& index) const;
  llvm::Value* load_or(llvm::Value* condition, const Expr& element, llvm::Constant* otherwise);
  llvm::Value* choose_lazily(const Expr& choice);
  llvm::Value* under_mask(llvm::Value* mask, bool loads_scalar, FunctionRef<llvm::Value*()> emit_masked);
  llvm::Value* branch(llvm::Value* condition, FunctionRef<llvm::Value*()> if_true,
                      FunctionRef<llvm::Value*()> if_false);

  llvm::IRBuilder<>& b_;
  const Machine& machine_;
  const BufferSet& small_codes_;
  std::unordered_map<int64_t, llvm::Value*> vars_;
  BufferMap<llvm::Value*> buffers_;
  /// The values of the current statement that are available here, so that shared nodes are emitted once.
  ExprMap<llvm::Value*> emitted_;
  ExprMap<llvm::Value*> columns_;
  /// The lanes that may touch memory; null for all.
  llvm::Value* mask_ = nullptr;
};

/// Whether it takes a call of the C library for each lane, even in float32.
inline bool calls_library(const Expr& expr) { return expr->op == Op::Sin || expr->op == Op::Cos; }

}  // namespace kiln::cpu
