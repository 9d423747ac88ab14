#include "schedule/state.h"

#include "arith/access.h"
#include "schedule/allocations.h"
#include "schedule/edit.h"
#include "support/containers.h"
#include "support/error.h"

namespace kiln {
namespace {

void gather_sites(const Stmt& stmt, bool into_blocks, std::vector<Stmt>& ancestors,
                  std::vector<Site>& sites) {
  const bool is_block = stmt.as<Block>() != nullptr;
  const bool is_site = is_block || stmt.as<For>() != nullptr;
  if (is_block || (is_site && into_blocks)) sites.push_back({stmt, ancestors});
  if (is_block && !into_blocks) return;
  if (is_site) ancestors.push_back(stmt);
  for_each_child(stmt, [&](const Stmt& child) { gather_sites(child, into_blocks, ancestors, sites); });
  if (is_site) ancestors.pop_back();
}

std::vector<Site> gather_sites(const Stmt& stmt, bool into_blocks) {
  std::vector<Stmt> ancestors;
  std::vector<Site> sites;
  gather_sites(stmt, into_blocks, ancestors, sites);
  return sites;
}

std::optional<Site> find_site(const Stmt& stmt, int64_t id) {
  const auto* loop = stmt.as<For>();
  const auto* block = stmt.as<Block>();
  if ((loop != nullptr && loop->id() == id) || (block != nullptr && block->id == id)) return Site{stmt};
  std::optional<Site> found;
  for_each_child(stmt, [&](const Stmt& child) {
    if (!found) found = find_site(child, id);
  });
  if (found && (loop != nullptr || block != nullptr)) found->ancestors.insert(found->ancestors.begin(), stmt);
  return found;
}

}  // namespace

std::vector<const For*> Site::loops() const {
  std::vector<const For*> found;
  for (const Stmt& ancestor : ancestors) {
    if (const auto* loop = ancestor.as<For>()) {
      found.push_back(loop);
    } else {
      found.clear();
    }
  }
  return found;
}

const Block* Site::owner() const {
  const auto blocks = filter(ancestors, &Stmt::as<Block>);
  return blocks.empty() ? nullptr : blocks.back().as<Block>();
}

bool Site::is_under(const For& loop) const {
  return std::ranges::any_of(loops(), [&](const For* around) { return around->id() == loop.id(); });
}

Analyzer Site::context() const {
  Analyzer analyzer;
  for (const Stmt& ancestor : ancestors) {
    if (const auto* loop = ancestor.as<For>()) {
      analyzer.bind(*loop);
    } else {
      analyzer.enter(*ancestor.as<Block>());
    }
  }
  return analyzer;
}

std::string Site::description() const {
  if (stmt.as<Block>() != nullptr) return fmt::format("block '{}'", block().name);
  const std::vector<Site> inside = blocks_in(stmt);
  const std::string own = fmt::format("loop '{}'", name_of(loop().var));
  return inside.size() == 1 ? fmt::format("{} of {}", own, inside[0].description()) : own;
}

std::vector<Site> sites_in(const Stmt& stmt) { return gather_sites(stmt, true); }
std::vector<Site> blocks_in(const Stmt& stmt) { return gather_sites(stmt, false); }

size_t shared_depth(const Site& a, const Site& b) {
  const std::vector<const For*> loops = a.loops();
  return std::ranges::mismatch(loops, b.loops(), {}, &For::id, &For::id).in1 - loops.begin();
}

std::string claim_name(std::set<std::string>& taken, const std::string& wanted) {
  // No underscore, since j_1 is a part of the split loop j.
  const std::string stem = wanted.find_last_of("0123456789") + 1 == wanted.size() ? wanted + "v" : wanted;
  std::string name = wanted;
  for (int suffix = 2; !taken.insert(name).second; ++suffix) name = stem + std::to_string(suffix);
  return name;
}

ScheduleState::ScheduleState(const Function& function) : function_(function) {
  BufferMap<Buffer> named;
  const auto with_unique_name = [&](const Buffer& buffer) {
    const auto [entry, is_new] = named.try_emplace(buffer);
    if (is_new) {
      entry->second =
          edited(buffer, [&](TensorNode& node) { node.name = claim_name(buffer_names_, node.name); });
    }
    return entry->second;
  };
  function_.inputs = map(function.inputs, with_unique_name);
  function_.outputs = map(function.outputs, with_unique_name);
  const Stmt nests = sequence(filter(statements_of(function.body), std::not_fn(&Stmt::as<Alloc>)));
  set_body(with_unique_names(map_buffers(nests, with_unique_name), site_names_));
}

void ScheduleState::set_body(Stmt body) {
  body_ = std::move(body);
  function_.body = with_allocations(body_, function_.parameters());
}

Site ScheduleState::find(LoopRef loop) const {
  auto site = find_site(body_, loop.id);
  if (!site || site->stmt.as<For>() == nullptr) {
    fail<ScheduleError>(
        "this loop is not in the schedule: an earlier step replaced it, or it is from another schedule\n  "
        "hint: use the loops that the step returned");
  }
  return std::move(*site);
}

Site ScheduleState::find(BlockRef block) const {
  auto site = find_site(body_, block.id);
  if (!site || site->stmt.as<Block>() == nullptr) {
    fail<ScheduleError>(
        "this block is not in the schedule: an earlier step inlined it, or it is from another schedule\n  "
        "hint: call get_blocks to see what is left");
  }
  return std::move(*site);
}

bool ScheduleState::has(BlockRef block) const { return find_site(body_, block.id).has_value(); }

Buffer ScheduleState::find(const Tensor& tensor) const {
  const auto buffers = concatenated(function_.parameters(), buffers_allocated(function_.body));
  const auto found = std::ranges::find(buffers, tensor);
  if (found == buffers.end()) {
    fail<ScheduleError>(
        "the tensor '{}' is not in the schedule\n  hint: describe(block) lists what a block reads now",
        tensor.name());
  }
  return *found;
}

std::vector<Site> ScheduleState::writers_of(const Buffer& buffer) const {
  return filter(blocks_in(body_),
                [&](const Site& site) { return contains(writes_of(site.block()), buffer); });
}

std::vector<Site> ScheduleState::readers_of(const Buffer& buffer) const {
  return filter(blocks_in(body_), [&](const Site& site) { return contains(reads_of(site.block()), buffer); });
}

std::vector<Site> ScheduleState::producers_of(const Block& block) const {
  const std::vector<Buffer> reads = reads_of(block);
  return filter(blocks_in(body_), [&](const Site& site) { return overlaps(writes_of(site.block()), reads); });
}

std::vector<Site> ScheduleState::consumers_of(const Block& block) const {
  const std::vector<Buffer> writes = writes_of(block);
  return filter(blocks_in(body_), [&](const Site& site) { return overlaps(reads_of(site.block()), writes); });
}

bool ScheduleState::is_output(const Buffer& buffer) const { return contains(function_.outputs, buffer); }

std::vector<Buffer> reads_of(const Block& block) {
  const std::vector<Buffer> written = buffers_written(block.body);
  return filter(buffers_read(block.body), [&](const Buffer& buffer) { return !contains(written, buffer); });
}

std::vector<Buffer> writes_of(const Block& block) {
  if (const auto* store = block.body.as<Store>()) return {store->buffer};
  if (const auto* step = block.body.as<Reduce>()) return step->buffers;
  const std::vector<Buffer> scratch = buffers_allocated(block.body);
  return filter(buffers_written(block.body),
                [&](const Buffer& buffer) { return !contains(scratch, buffer); });
}

std::optional<Stage> as_stage(const Block& block) {
  Stage stage;
  Indices indices;
  if (const auto* store = block.body.as<Store>()) {
    stage = {.outputs = {store->buffer}, .body = Stage::Map{store->value}};
    indices = store->indices;
  } else if (const auto* step = block.body.as<Reduce>()) {
    stage = {.outputs = step->buffers, .body = Stage::Reduction{{}, step->values, step->reducer}};
    indices = step->indices;
  } else {
    return std::nullopt;
  }
  stage.axes.resize(indices.size());
  size_t placed = 0;
  for (const auto& [var, extent, is_reduction] : block.iterators) {
    if (is_reduction) {
      if (!stage.is_reduction()) return std::nullopt;
      stage.reduction().axes.push_back({var, extent});
      continue;
    }
    const size_t dimension = index_of(indices, var);
    if (dimension == indices.size() || !equal(extent, stage.output().shape()[dimension])) return std::nullopt;
    stage.axes[dimension] = {var, extent};
    ++placed;
  }
  return placed == indices.size() ? std::optional(std::move(stage)) : std::nullopt;
}

}  // namespace kiln
