// Derives where each buffer is allocated. Steps edit a program that has no Alloc, and this runs after each.
#include "schedule/allocations.h"

#include "schedule/state.h"
#include "support/containers.h"

namespace kiln {
namespace {

class Allocator {
 public:
  Allocator(const Stmt& body, const std::vector<Buffer>& parameters) {
    std::vector<Stmt> path;
    note_uses(body, path);
    for (const Buffer& buffer : order_) {
      if (contains(parameters, buffer)) continue;
      const Home& home = homes_.at(buffer);
      // What has lost its last reader lives as an output does, outside its own loops and before its init.
      const std::vector<Buffer>& tuple = tuples_[buffer];
      const bool is_final = overlaps(tuple, parameters) || !overlaps(tuple, read_);
      allocations_.emplace_back(home.path[is_final ? 0 : home.depth], Alloc{buffer});
    }
  }

  Stmt run(const Stmt& stmt) const {
    std::vector<Stmt> parts;
    for (const auto& [before, alloc] : allocations_) {
      if (before.identical(stmt)) parts.push_back(alloc);
    }
    parts.push_back(stmt.as<Block>() != nullptr ? stmt : map_children(stmt, [&](const Stmt& child) {
      return run(child);
    }));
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
      const std::vector<Buffer> reads = reads_of(*block);
      for (const Buffer& buffer : writes) tuples_[buffer] = writes;
      append(read_, reads);
      for (const Buffer& buffer : concatenated(reads, writes)) {
        // A part of a tuple that nothing reads must still live as long as the others.
        for (const Buffer& part : tuples_.contains(buffer) ? tuples_.at(buffer) : std::vector{buffer}) {
          note_use(part, path);
        }
      }
    } else if (const auto* hint = stmt.as<Evaluate>()) {
      note_use(hint->value->buffer(), path);
    } else {
      for_each_child(stmt, [&](const Stmt& child) { note_uses(child, path); });
    }
    if (is_step) path.pop_back();
  }

  std::vector<Buffer> order_;
  std::vector<Buffer> read_;
  BufferMap<Home> homes_;
  BufferMap<std::vector<Buffer>> tuples_;
  std::vector<std::pair<Stmt, Stmt>> allocations_;
};

}  // namespace

Stmt with_allocations(const Stmt& body, const std::vector<Buffer>& parameters) {
  return Allocator(body, parameters).run(body);
}

}  // namespace kiln
