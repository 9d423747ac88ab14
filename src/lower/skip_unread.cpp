// skip-unread avoids computing a buffer that is read only under a flag from an input. If the flag is the same
// throughout the buffer's life, that stretch of code gets a version for each case, and each version leaves
// out what it does not read. This keeps the direct convolution out of the tiles where Winograd's is safe. It
// needs lower-blocks first.
//
//   alloc a;  a[] = slow                       if c[t]:
//   alloc b;  b[] = fast                  =>     alloc a;  a[] = slow;  y[t] = a[]
//   y[t] = if_then_else(c[t], a[], b[])        else:
//                                                alloc b;  b[] = fast;  y[t] = b[]
#include "arith/access.h"
#include "lower/passes.h"
#include "support/containers.h"

namespace kiln {
namespace {

/// Whether a part of a scope writes what outlives that.
bool has_effect(const Stmt& part, const std::vector<Buffer>& temporaries) {
  return std::ranges::any_of(buffers_written(part),
                             [&](const Buffer& own) { return !contains(temporaries, own); });
}

/// Drops the parts of a sequence that only fill buffers which nothing reads afterwards.
Stmt without_unread(const Stmt& scope) {
  const std::vector<Buffer> temporaries = buffers_allocated(scope);
  std::vector<Buffer> used;
  std::vector<Stmt> parts = statements_of(scope);
  for (size_t i = parts.size(); i-- > 0;) {
    const Stmt part = parts[i];
    const std::vector<Buffer> written =
        part.as<Alloc>() != nullptr ? buffers_allocated(part) : buffers_written(part);
    if (part.as<Let>() != nullptr || has_effect(part, temporaries) || overlaps(written, used)) {
      append(used, concatenated(buffers_read(part), written));
    } else {
      parts[i] = {};
    }
  }
  return sequence(parts);
}

class Skipper {
 public:
  explicit Skipper(const Function& function) : inputs_(function.inputs) {}

  Stmt run(const Stmt& original) {
    Stmt scope = map_children(original, analyzer_, [&](const Stmt& child) { return run(child); });
    if (scope.as<Sequence>() == nullptr || !can_branch(scope)) return scope;
    for (const Stmt& part : statements_of(scope)) {
      const auto* alloc = part.as<Alloc>();
      if (const auto test = alloc != nullptr ? find_test(scope, alloc->buffer) : std::nullopt) {
        const Expr is_safe = analyzer_.simplify(is_in_bounds(test->flag->buffer(), test->flag->operands));
        return If{if_then_else(is_safe, test->flag, false), version(scope, *test, true),
                  fresh_copy(version(scope, *test, false))};
      }
    }
    return scope;
  }

 private:
  struct Test {
    /// An element of an input, in terms of the loops around the scope.
    Expr flag;
    /// The same, as the readers write it.
    Expr spelling;
  };

  /// Threads must not part ways around a barrier, and a buffer that is carried must be filled each time.
  static bool can_branch(const Stmt& scope) {
    bool is_plain = true;
    walk(scope, [&](const Stmt& stmt) {
      const auto* loop = stmt.as<For>();
      const auto* alloc = stmt.as<Alloc>();
      is_plain = is_plain && (loop == nullptr || (!loop->axis && loop->kind != LoopKind::Parallel)) &&
                 (alloc == nullptr || alloc->buffer->buffering == Buffering::Single) &&
                 stmt.as<Evaluate>() == nullptr && stmt.as<Free>() == nullptr && stmt.as<Block>() == nullptr;
    });
    return is_plain;
  }

  bool is_flag(const Expr& condition) const {
    return condition->op == Op::Load && contains(inputs_, condition->buffer()) &&
           std::ranges::all_of(condition->operands, is_index);
  }

  std::optional<Test> find_test(const Stmt& scope, const Buffer& buffer) {
    const std::vector<Buffer> temporaries = buffers_allocated(scope);
    const auto results =
        filter(statements_of(scope), [&](const Stmt& part) { return has_effect(part, temporaries); });
    const std::vector<Access> reads = accesses_of(sequence(results), buffer);
    if (reads.empty()) return std::nullopt;
    const Access& read = reads[0];
    // The read's guards are not assumed, since the flag's other readers may not have them.
    const Analyzer::Scope at_read(analyzer_);
    for (const Sweep& sweep : read.sweeps) analyzer_.bind(sweep.var, sweep.start, sweep.count);
    const std::vector<Expr> inner = concatenated(read.swept_vars(), map(find_all<Let>(scope), &Let::var));
    for (const Expr& condition : read.conditions) {
      const auto has_it = [&](const Access& other) {
        return index_of(other.conditions, condition) < other.conditions.size();
      };
      if (!is_flag(condition) || !std::ranges::all_of(reads, has_it)) continue;
      const Expr flag = analyzer_.simplify(condition);
      if (!uses_any(flag, inner)) return Test{flag, condition};
    }
    return std::nullopt;
  }

  static Stmt version(const Stmt& scope, const Test& test, bool holds) {
    const auto decide = [&](const Expr& node) { return equal(node, test.spelling) ? Expr(holds) : node; };
    return without_unread(map_exprs(scope, [&](const Expr& expr) { return rewrite(expr, decide); }));
  }

  const std::vector<Buffer>& inputs_;
  Analyzer analyzer_;
};

}  // namespace

Function skip_unread(const Function& function) {
  const auto has_flags = [](const Buffer& input) { return input.dtype() == DType::Bool; };
  if (std::ranges::none_of(function.inputs, has_flags)) return function;
  return function.with_body(Skipper(function).run(function.body));
}

}  // namespace kiln
