#include "schedule/allocations.h"

#include "ir/reduction.h"
#include "schedule/state.h"
#include "support/containers.h"

namespace kiln {
namespace {

/// An init runs before the outermost reduction loop, even where nothing reads the result.
std::vector<Stmt> path_to_init(const Block& block, const std::vector<Stmt>& path) {
  const auto outermost = std::ranges::find_if(path, [&](const Stmt& stmt) {
    return stmt.as<For>() != nullptr && drives_reduction(block, stmt.as<For>()->var);
  });
  return {path.begin(), outermost == path.end() ? outermost : outermost + 1};
}

class Allocator {
 public:
  Allocator(const Stmt& body, const std::vector<Buffer>& parameters) {
    std::vector<Stmt> path;
    note_uses(body, path);
    for (const Buffer& buffer : order_) {
      if (contains(parameters, buffer)) continue;
      const Home& home = homes_.at(buffer);
      const bool joins_output = tuples_.contains(buffer) && overlaps(tuples_.at(buffer), parameters);
      allocations_.emplace_back(home.path[joins_output ? 0 : home.depth], Alloc{buffer});
    }
  }

  Stmt run(const Stmt& stmt) const {
    std::vector<Stmt> parts;
    for (const auto& [before, alloc] : allocations_) {
      if (before.identical(stmt)) parts.push_back(alloc);
    }
    parts.push_back(stmt.as<Block>() != nullptr ? stmt : map_children(stmt, [&](const Stmt& child) { return run(child); }));
    return sequence(parts);
  }

 private:
  struct Home {
    /// The loops down to the first use, and then that use.
    std::vector<Stmt> path;
    /// How many of those loops are around every use.
    size_t depth;
  };

  void note_use(const Buffer& buffer, const std::vector<Stmt>& path) {
    const auto [entry, is_new] = homes_.try_emplace(buffer, Home{path, path.size() - 1});
    if (is_new) order_.push_back(buffer);
    Home& home = entry->second;
    const auto differs = std::ranges::mismatch(home.path, path, &Stmt::identical).in1;
    home.depth = std::min<size_t>(home.depth, differs - home.path.begin());
  }

  void note_uses(const Stmt& stmt, std::vector<Stmt>& path) {
    const bool is_step = stmt.as<Sequence>() == nullptr;
    if (is_step) path.push_back(stmt);
    if (const auto* block = stmt.as<Block>()) {
      const std::vector<Buffer> writes = writes_of(*block);
      for (const Buffer& buffer : writes) {
        tuples_[buffer] = writes;
        note_use(buffer, path_to_init(*block, path));
      }
      for (const Buffer& buffer : concatenated(reads_of(*block), writes)) {
        // A part of a tuple that nothing reads must still live as long as the others.
        for (const Buffer& part : tuples_.contains(buffer) ? tuples_.at(buffer) : std::vector{buffer}) note_use(part, path);
      }
    } else if (const auto* hint = stmt.as<Evaluate>()) {
      note_use(hint->value->buffer(), path);
    } else {
      for_each_child(stmt, [&](const Stmt& child) { note_uses(child, path); });
    }
    if (is_step) path.pop_back();
  }

  std::vector<Buffer> order_;
  BufferMap<Home> homes_;
  BufferMap<std::vector<Buffer>> tuples_;
  std::vector<std::pair<Stmt, Stmt>> allocations_;
};

}  // namespace

Stmt with_allocations(const Stmt& body, const std::vector<Buffer>& parameters) {
  return Allocator(body, parameters).run(body);
}

}  // namespace kiln
