#include "targets/cpu/small_codes.h"

#include <algorithm>

#include "ir/traverse.h"

namespace kiln::cpu {

bool is_small_code(const Expr& value) {
  if (!is_integer(value.dtype())) return false;
  switch (value->op) {
    case Op::Const: return value.as_int() >= 0 && value.as_int() < kSmallCodes;
    case Op::Broadcast:
    case Op::Bitcast:
    case Op::Cast: return is_small_code(value->operands[0]);
    case Op::And: return std::ranges::any_of(value->operands, is_small_code);
    default: return false;
  }
}

BufferSet find_small_codes(const Function& function) {
  BufferSet buffers;
  for (const Alloc* alloc : find_all<Alloc>(function.body)) {
    if (alloc->buffer.dtype() == DType::U8) buffers.insert(alloc->buffer);
  }
  for (const Store* store : find_all<Store>(function.body)) {
    if (!is_small_code(store->value)) buffers.erase(store->buffer);
  }
  return buffers;
}

}  // namespace kiln::cpu
