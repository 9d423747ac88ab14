#include "schedule/buffering.h"

#include "schedule/dependence.h"
#include "support/containers.h"

namespace kiln {

std::optional<Stmt> find_fill(const For& loop, const Buffer& buffer) {
  std::vector<Stmt> fill;
  bool is_consumed = false;
  for (const Stmt& stmt : statements_of(loop.body)) {
    if (stmt.as<Let>() != nullptr) return std::nullopt;
    if (contains(buffers_written(stmt), buffer)) {
      if (is_consumed) return std::nullopt;
      fill.push_back(stmt);
    } else {
      is_consumed |= contains(buffers_read(stmt), buffer);
    }
  }
  const Stmt whole = sequence(fill);
  const std::vector<Buffer> own = concatenated({buffer}, buffers_allocated(whole));
  const std::vector<Buffer> changing = buffers_written(loop.body);
  for (const Access& access : accesses_of(whole)) {
    if (!contains(own, access.buffer) && contains(changing, access.buffer)) return std::nullopt;
  }
  return whole;
}

std::optional<SlidingWindow> find_sliding_window(const For& loop, const Buffer& buffer, Analyzer& analyzer) {
  const Analyzer::Scope scope(analyzer);
  analyzer.bind(loop);
  const std::vector<Access> accesses = accesses_of(loop.body, buffer);
  if (accesses.empty()) return std::nullopt;
  const std::vector<Span> region = region_of(accesses, analyzer);
  std::optional<SlidingWindow> window;
  for (size_t i = 0; i < region.size(); ++i) {
    if (!uses(region[i].min, loop.var)) continue;
    const auto stride = stride_along(Linear::of(region[i].min), loop.var);
    if (window || !stride || !stride->is_constant()) return std::nullopt;
    window = {i, region[i].min, region[i].extent.as_int().value(), stride->constant()};
  }
  return window && window->step > 0 && window->step < window->extent ? window : std::nullopt;
}

bool can_roll(const For& loop, const Buffer& buffer, Analyzer& analyzer) {
  const auto window = find_sliding_window(loop, buffer, analyzer);
  if (!window) return false;
  const Analyzer::Scope scope(analyzer);
  analyzer.bind(loop);
  const std::vector<Access> writes = filter(accesses_of(loop.body, buffer), &Access::writes);
  const Stmt previous = substitute(loop.body, {{loop.var, loop.var - 1}});
  const std::vector<Access> earlier = filter(accesses_of(previous, buffer), &Access::writes);
  for (size_t i = 0; i < writes.size(); ++i) {
    Access reused = writes[i];
    reused.conditions.push_back(window->is_old(loop, reused.indices));
    if (!covers(earlier.at(i), reused, analyzer)) return false;
  }
  return true;
}

}  // namespace kiln
