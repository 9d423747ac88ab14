#include "ir/shared_layout.h"

#include "support/containers.h"
#include "support/integer.h"

namespace kiln {
namespace {

constexpr int64_t kAlignment = 16;

/// The first and last use of an array. Time is the number of barriers passed, of those that stand in no
/// branch and in no loop but the bound ones.
struct Lifetime {
  int first = 0;
  int last = 0;

  bool meets(const Lifetime& other) const { return first <= other.last && other.first <= last; }
};

void find_lifetimes(const Stmt& body, int& barriers, BufferMap<Lifetime>& lifetimes) {
  for (const Stmt& stmt : statements_of(body)) {
    const auto* loop = stmt.as<For>();
    const auto* effect = stmt.as<Evaluate>();
    if (loop != nullptr && loop->axis) {
      find_lifetimes(loop->body, barriers, lifetimes);
    } else if (effect != nullptr && effect->value->op == Op::Barrier) {
      ++barriers;
    } else {
      map_elements(stmt, [&](const Element& element) {
        lifetimes.try_emplace(element.buffer, Lifetime{barriers}).first->second.last = barriers;
        return element;
      });
    }
  }
}

}  // namespace

SharedLayout lay_out_shared(const Stmt& launch, bool overlays) {
  BufferMap<Lifetime> lifetimes;
  if (int barriers = 0; overlays) find_lifetimes(launch, barriers, lifetimes);

  SharedLayout layout;
  std::vector<std::pair<Lifetime, int64_t>> ends;
  for (const Buffer& array : buffers_allocated(launch)) {
    const auto elements = element_count(array.shape()).as_int();
    if (array->scope != Scope::Shared || !elements) continue;
    const Lifetime lifetime = lifetimes[array];
    int64_t offset = 0;
    for (const auto& [other, end] : ends) {
      if (lifetime.meets(other)) offset = std::max(offset, end);
    }
    const int64_t bytes = checked_mul(std::max<int64_t>(*elements, 1), size_of(array.dtype()));
    ends.emplace_back(lifetime, checked_add(offset, round_up(bytes, kAlignment)));
    layout.offsets.emplace(array, offset);
    layout.bytes = std::max(layout.bytes, ends.back().second);
  }
  return layout;
}

}  // namespace kiln
