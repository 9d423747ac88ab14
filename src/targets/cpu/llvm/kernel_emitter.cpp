// Statements and functions. The kernel's body and the body of each parallel loop become functions whose
// buffers are `noalias` arguments, each behind a small entry point that unpacks them.
#include "targets/cpu/llvm/kernel_emitter.h"

#include <llvm/IR/MDBuilder.h>
#include <llvm/IR/Module.h>

#include "arith/access.h"
#include "arith/simplify.h"
#include "runtime/kernel_abi.h"
#include "support/containers.h"
#include "support/integer.h"
#include "support/memory.h"
#include "targets/cpu/llvm/columns.h"
#include "targets/cpu/llvm/expr_emitter.h"
#include "targets/cpu/llvm/tile_emitter.h"
#include "targets/cpu/short_work.h"
#include "targets/cpu/small_codes.h"

namespace kiln::cpu {
namespace {

/// Buffers beyond these limits, or of an open size, go to the runtime's scratch memory.
constexpr int64_t kMaxStackBuffer = 16 << 10;
constexpr int64_t kMaxStack = 128 << 10;
/// What LLVM is told of a loop whose count is open.
constexpr int64_t kUsualTrips = 64;

/// What a piece of code takes from outside.
struct Captures {
  std::vector<Buffer> buffers;
  std::vector<Expr> vars;
};

/// How many of the first statements are strided stores, with any lets between them, that together fill one
/// dense stretch. Stores to `ramp(i, 2)` and `ramp(i + 1, 2)` do, and become one shuffle and one store.
size_t count_interleaved(std::span<const Stmt> statements) {
  constexpr int64_t kMostMembers = 4;
  const auto* first = statements[0].as<Store>();
  if (first == nullptr || first->indices[0]->op != Op::Ramp || first->buffer.dtype() == DType::Bool) return 0;
  const std::vector<Expr>& ramp = first->indices[0]->operands;
  const int64_t members = ramp[1].as_int().value_or(0);
  if (members < 2 || members > kMostMembers || !is_index(ramp[0])) return 0;
  int64_t found = 0;
  for (size_t i = 0; i < statements.size() && !contains(buffers_read(statements[i]), first->buffer); ++i) {
    if (statements[i].as<Let>() != nullptr) continue;
    const auto* store = statements[i].as<Store>();
    if (store == nullptr || store->buffer != first->buffer || store->mask.defined()) return 0;
    const Expr& index = store->indices[0];
    const bool is_next = index->op == Op::Ramp && index->type == first->indices[0]->type &&
                         equal(index->operands[1], ramp[1]) &&
                         can_prove_equal(index->operands[0], ramp[0] + found);
    if (!is_next) return 0;
    if (++found == members) return i + 1;
  }
  return 0;
}

/// What all the functions of one kernel share.
struct KernelState {
  const Machine& machine;
  std::vector<TileProduct> tile_products;
  BufferSet small_codes;
  ScratchBytes scratch;
};

/// One function. Its arguments are its captures, its scratch memory, and then some of its own.
class BodyEmitter {
 public:
  BodyEmitter(llvm::Module& module, const std::string& name, Captures captures,
              const std::vector<llvm::Type*>& own, KernelState& kernel)
      : module_(module),
        b_(module.getContext()),
        exprs_(b_, kernel.machine, kernel.small_codes),
        tiles_(b_, exprs_),
        in_scope_(std::move(captures)),
        kernel_(kernel) {
    std::vector<llvm::Type*> types(in_scope_.buffers.size(), b_.getPtrTy());
    for (const Expr& var : in_scope_.vars) types.push_back(exprs_.type_of(var->type));
    types.push_back(b_.getPtrTy());
    function_ = start_function(name, concatenated(types, own), llvm::Function::InternalLinkage, b_);
    llvm::Argument* argument = function_->arg_begin();
    for (const Buffer& buffer : in_scope_.buffers) {
      argument->addAttr(llvm::Attribute::NoAlias);
      exprs_.define(buffer, argument++);
    }
    for (const Expr& var : in_scope_.vars) exprs_.define(var, argument++);
    argument->addAttr(llvm::Attribute::NoAlias);
    scratch_base_ = argument;
  }

  static ScratchBytes emit_kernel(llvm::Module& module, const Function& function,
                                  const std::vector<Expr>& dims, const Machine& machine) {
    KernelState kernel{machine, find_tile_products(function, machine.info), find_small_codes(function)};
    llvm::IRBuilder<> b(module.getContext());
    BodyEmitter body(module, function.name + ".body", {function.parameters(), dims}, {b.getPtrTy()}, kernel);
    body.context_ = body.scratch_base_ + 1;
    body.emit_scope(function.body);
    body.finish();

    llvm::Function* const entry =
        body.start_function(function.name, {3, b.getPtrTy()}, llvm::Function::ExternalLinkage, b);
    std::vector<llvm::Value*> arguments;
    const auto unpack = [&](llvm::Value* array, llvm::Type* type, size_t i) {
      arguments.push_back(b.CreateLoad(type, b.CreateConstGEP1_64(type, array, i)));
    };
    for (size_t i = 0; i < function.parameters().size(); ++i) unpack(entry->getArg(0), b.getPtrTy(), i);
    for (size_t i = 0; i < dims.size(); ++i) unpack(entry->getArg(1), b.getInt64Ty(), i);
    unpack(entry->getArg(2), b.getPtrTy(), offsetof(runtime::KernelContext, scratch) / sizeof(void*));
    arguments.push_back(entry->getArg(2));
    b.CreateCall(body.function_, arguments);
    b.CreateRetVoid();
    return kernel.scratch;
  }

 private:
  llvm::Function* start_function(const std::string& name, const std::vector<llvm::Type*>& arguments,
                                 llvm::Function::LinkageTypes linkage, llvm::IRBuilder<>& b) {
    llvm::Function* const function = llvm::Function::Create(
        llvm::FunctionType::get(b.getVoidTy(), arguments, false), linkage, name, module_);
    function->addFnAttr(llvm::Attribute::NoUnwind);
    // Otherwise LLVM may split 512-bit vectors in two.
    function->addFnAttr("min-legal-vector-width", "512");
    b.SetInsertPoint(llvm::BasicBlock::Create(module_.getContext(), "entry", function));
    return function;
  }

  void finish() {
    tiles_.release();
    b_.CreateRetVoid();
  }

  llvm::BasicBlock* new_block(const llvm::Twine& name) {
    return llvm::BasicBlock::Create(module_.getContext(), name, function_);
  }

  llvm::AllocaInst* stack_slot(llvm::Type* type) {
    llvm::IRBuilder<> at_entry(&function_->getEntryBlock(), function_->getEntryBlock().begin());
    llvm::AllocaInst* const slot = at_entry.CreateAlloca(type);
    slot->setAlignment(llvm::Align(kAlignment));
    return slot;
  }

  void define(const Expr& var, llvm::Value* value) {
    exprs_.define(var, value);
    in_scope_.vars.push_back(var);
  }

  void emit_scope(const Stmt& body) {
    const size_t buffers = in_scope_.buffers.size();
    const size_t vars = in_scope_.vars.size();
    const Expr scratch_used = scratch_used_;
    const std::vector<Stmt> statements = statements_of(body);
    const std::vector<Columns> matrices = find_columns(statements);
    const auto load_for = [&](const Stmt& stmt) {
      for (const auto& [loads, position] : matrices) {
        if (&stmt == &statements[position]) exprs_.load_columns(loads);
      }
    };
    for (std::span rest(statements); !rest.empty();) {
      const size_t interleaved = count_interleaved(rest);
      if (interleaved > 0) {
        emit_interleaved(rest.first(interleaved), load_for);
      } else {
        load_for(rest[0]);
        rest[0].visit([&](const auto& statement) { emit(statement); });
      }
      rest = rest.subspan(std::max<size_t>(interleaved, 1));
    }
    for (const Columns& columns : matrices) exprs_.drop_columns(columns.loads);
    in_scope_.buffers.resize(buffers);
    in_scope_.vars.resize(vars);
    scratch_used_ = scratch_used;
  }

  void emit_interleaved(std::span<const Stmt> statements, FunctionRef<void(const Stmt&)> prepare) {
    std::vector<llvm::Value*> vectors;
    for (const Stmt& stmt : statements) {
      prepare(stmt);
      if (const auto* store = stmt.as<Store>()) {
        vectors.push_back(exprs_.emit(store->value));
      } else {
        emit(*stmt.as<Let>());
      }
    }
    const Store& first = *statements[0].as<Store>();
    exprs_.store_interleaved(first.buffer, first.indices[0]->operands[0], vectors);
  }

  template <typename Unlowered>
  void emit(const Unlowered&) {
    KILN_UNREACHABLE();
  }
  void emit(const Free&) {}
  void emit(const Store& store) { exprs_.emit(store); }
  void emit(const Evaluate& statement) { exprs_.emit(statement.value); }

  void emit(const Let& let) {
    define(let.var, let.value.defined() ? exprs_.emit(let.value)
                                        : llvm::Constant::getNullValue(exprs_.type_of(let.var->type)));
  }

  void emit(const Alloc& alloc) {
    const Buffer& buffer = alloc.buffer;
    const int64_t element = size_of(buffer.dtype());
    const Expr bytes =
        simplify(ceil_div(element_count({buffer.shape()[0], element}), kAlignment) * kAlignment);
    in_scope_.buffers.push_back(buffer);
    if (const int64_t fixed = bytes.as_int().value_or(kMaxStack);
        fixed <= kMaxStackBuffer && stack_used_ + fixed <= kMaxStack) {
      stack_used_ += fixed;
      return exprs_.define(
          buffer, stack_slot(llvm::ArrayType::get(exprs_.stored_type_of({buffer.dtype()}), fixed / element)));
    }
    exprs_.define(buffer, b_.CreateGEP(b_.getInt8Ty(), scratch_base_, exprs_.emit(scratch_used_)));
    scratch_used_ = simplify(scratch_used_ + bytes);
    Expr& peak = context_ != nullptr ? kernel_.scratch.shared : kernel_.scratch.per_worker;
    peak = simplify(max(peak, scratch_used_));
  }

  void emit(const If& branch) {
    const auto [then, otherwise, end] = std::array{new_block("then"), new_block("else"), new_block("end")};
    b_.CreateCondBr(exprs_.emit(branch.condition), then, otherwise);
    for (const auto& [block, body] : {std::pair(then, branch.then), std::pair(otherwise, branch.otherwise)}) {
      b_.SetInsertPoint(block);
      emit_scope(body);
      b_.CreateBr(end);
    }
    b_.SetInsertPoint(end);
  }

  /// Inside a task, a parallel loop is a serial one.
  void emit(const For& loop) {
    if (loop.kind == LoopKind::Parallel && context_ != nullptr) return emit_parallel(loop);
    if (contains(map(kernel_.tile_products, &TileProduct::zeroing), loop.id())) return;
    const auto product = std::ranges::find(kernel_.tile_products, loop.id(), &TileProduct::holder);
    if (product == kernel_.tile_products.end()) return emit_serial(loop);

    const auto [tiles, end] = std::array{new_block("tiles"), new_block("end")};
    b_.CreateCondBr(exprs_.emit(product->has_work), tiles, end);
    b_.SetInsertPoint(tiles);
    tiles_.load_sums(*product);
    emit_serial(loop);
    tiles_.store_sums(*product);
    b_.CreateBr(end);
    b_.SetInsertPoint(end);
  }

  void emit_serial(const For& loop) {
    const auto product = std::ranges::find(kernel_.tile_products, loop.id(), &TileProduct::nest);
    if (product != kernel_.tile_products.end()) return tiles_.multiply(*product);
    emit_loop(loop, exprs_.emit(loop.start), exprs_.emit(loop.start + loop.count));
  }

  void emit_loop(const For& loop, llvm::Value* begin, llvm::Value* end) {
    llvm::BasicBlock* const before = b_.GetInsertBlock();
    llvm::BasicBlock* const body = new_block("loop");
    llvm::BasicBlock* const after = new_block("done");
    b_.CreateCondBr(b_.CreateICmpSLT(begin, end), body, after);
    b_.SetInsertPoint(body);
    llvm::PHINode* const counter = b_.CreatePHI(begin->getType(), 2, name_of(loop.var));
    counter->addIncoming(begin, before);
    define(loop.var, counter);
    emit_scope(loop.body);
    in_scope_.vars.pop_back();
    llvm::Value* const next = b_.CreateNSWAdd(counter, llvm::ConstantInt::get(begin->getType(), 1));
    counter->addIncoming(next, b_.GetInsertBlock());
    // Without weights LLVM guesses the same count for every loop, and gives the registers to whichever lies
    // deepest. It would spill a tile's sums for the sake of an epilogue's constants.
    const auto trips =
        static_cast<uint32_t>(std::clamp<int64_t>(loop.count.as_int().value_or(kUsualTrips), 1, 1 << 20));
    b_.CreateCondBr(b_.CreateICmpNE(next, end), body, after,
                    llvm::MDBuilder(module_.getContext()).createBranchWeights(trips, 1));
    b_.SetInsertPoint(after);
  }

  /// Defines the `runtime::Task` for the loop. Its closure holds the captures, in order, and then the grain:
  /// how many of the loop's iterations each of the task's stands for.
  llvm::Function* emit_task(const For& loop, const Captures& captures, llvm::StructType* closure) {
    llvm::Type* const index = b_.getInt64Ty();
    BodyEmitter body(module_, function_->getName().str() + ".range", captures, {index, index}, kernel_);
    llvm::Value* const start = body.exprs_.emit(loop.start);
    const auto bound = [&](int offset) {
      return body.b_.CreateAdd(start, body.b_.CreateTrunc(body.scratch_base_ + offset, start->getType()));
    };
    llvm::Value* const begin = bound(1);
    body.emit_loop(loop, begin, bound(2));
    body.finish();

    llvm::IRBuilder<> b(module_.getContext());
    llvm::Function* const task =
        start_function(function_->getName().str() + ".task", {b.getPtrTy(), index, index, b.getPtrTy()},
                       llvm::Function::InternalLinkage, b);
    std::vector<llvm::Value*> arguments;
    for (unsigned i = 0; i < closure->getNumElements(); ++i) {
      arguments.push_back(
          b.CreateLoad(closure->getElementType(i), b.CreateStructGEP(closure, task->getArg(0), i)));
    }
    llvm::Value* const grain = arguments.back();
    arguments.back() = task->getArg(3);
    append(arguments, std::array{b.CreateMul(task->getArg(1), grain), b.CreateMul(task->getArg(2), grain)});
    b.CreateCall(body.function_, arguments);
    b.CreateRetVoid();
    return task;
  }

  void emit_parallel(const For& loop) {
    const Stmt whole = loop;
    const std::vector<Buffer> touched = map(accesses_of(whole), &Access::buffer);
    const Captures captures{
        filter(in_scope_.buffers, [&](const Buffer& buffer) { return contains(touched, buffer); }),
        filter(in_scope_.vars, [&](const Expr& var) { return is_dim(var) || uses(whole, var); })};
    std::vector<llvm::Value*> values =
        map(captures.buffers, [&](const Buffer& buffer) { return exprs_.address_of(buffer); });
    for (const Expr& var : captures.vars) values.push_back(exprs_.emit(var));
    // A loop that turns out to be short is one task, which the runtime leaves to the calling thread.
    const Expr trips = max(cast(DType::I64, loop.count), 0);
    const Expr is_short = is_short_work(loop);
    values.push_back(exprs_.emit(select(is_short, trips, 1)));
    llvm::StructType* const layout =
        llvm::StructType::get(module_.getContext(), map(values, &llvm::Value::getType));
    llvm::Value* const closure = stack_slot(layout);
    for (unsigned i = 0; i < values.size(); ++i) {
      b_.CreateStore(values[i], b_.CreateStructGEP(layout, closure, i));
    }

    static_assert(offsetof(runtime::KernelContext, parallel_for) == 0);
    llvm::Type* const pointer = b_.getPtrTy();
    auto* const parallel_for =
        llvm::FunctionType::get(b_.getVoidTy(), {pointer, pointer, pointer, b_.getInt64Ty()}, false);
    llvm::Value* const count = exprs_.emit(select(is_short, min(trips, 1), trips));
    b_.CreateCall(parallel_for, b_.CreateLoad(pointer, context_),
                  {context_, emit_task(loop, captures, layout), closure, count});
  }

  llvm::Module& module_;
  llvm::IRBuilder<> b_;
  ExprEmitter exprs_;
  TileEmitter tiles_;
  Captures in_scope_;
  KernelState& kernel_;
  llvm::Function* function_ = nullptr;
  llvm::Argument* scratch_base_ = nullptr;
  /// Null in a task.
  llvm::Value* context_ = nullptr;
  Expr scratch_used_ = 0;
  int64_t stack_used_ = 0;
};

}  // namespace

ScratchBytes emit_kernel(llvm::Module& module, const Function& function, const std::vector<Expr>& dims,
                         const Machine& machine) {
  return BodyEmitter::emit_kernel(module, function, dims, machine);
}

}  // namespace kiln::cpu
