#include "cache/cache.h"

#include <atomic>
#include <cstdlib>
#include <thread>

#include "cache/cache_key.h"
#include "cache/kernel_cache.h"
#include "driver/compile.h"
#include "driver/warn.h"
#include "frontend/source_files.h"
#include "graph/draft/draft.h"
#include "runtime/disk_cache.h"
#include "runtime/file.h"
#include "support/os/fork_hooks.h"
#include "support/os/held_signals.h"

namespace kiln {
namespace {

using runtime::DiskCache;

std::atomic<int> stores_under_way = 0;

/// The thread takes a copy of the program, which is cheap because copies share their weights.
void store_in_background(const DiskCache& cache, const std::string& key, const runtime::Program& program) {
  [[maybe_unused]] static const int at_exit = std::atexit(wait_for_cache);
  [[maybe_unused]] static const std::errc at_fork = on_fork({.in_child = [] { stores_under_way = 0; }});
  const auto finish = [] {
    --stores_under_way;
    stores_under_way.notify_all();
  };
  const auto store = [=] {
    try {
      cache.store(key, [&](const std::filesystem::path& path) {
        write_kiln_file(program, path, Sync::No, Readers::Owner);
      });
      cache.trim();
    } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): the next compile tries again.
    }
    finish();
  };
  ++stores_under_way;
  try {
    const HeldSignals held;  // The thread inherits this, and so leaves signals to the caller's own threads.
    std::thread(store).detach();
  } catch (const std::exception&) {  // There was no thread, or no memory for its copy.
    store();
  }
}

/// Returns nothing if a file or a tool is at fault. The compile then meets the same fault, and reports it as
/// it would without a cache.
std::optional<CacheKey> make_key(const Source& source, const CompileOptions& options) {
  try {
    return CacheKey(source, options, *make_target(options.target, options.precision));
  } catch (const Error&) {
    return std::nullopt;
  }
}

/// Nothing if the entry is missing or damaged.
std::optional<Model> load(const DiskCache& cache, const CacheKey& key, int threads) {
  wait_for_cache();
  const auto path = cache.find(key.text());
  try {
    return path ? std::optional(Model::load(*path, threads)) : std::nullopt;
  } catch (const Error&) {
    return std::nullopt;
  }
}

bool is_cacheable(const Source& source, const CompileOptions& options) {
  // An entry holds the weights, so those that were never on the disk must stay out.
  if (source.residence() == Source::Residence::Memory) return false;
  // The same goes for a value that is too long to decide a shape, and so may be a weight.
  const auto is_weight = [](const auto& value) { return value.second.size() > GraphDraft::kMaxTracked; };
  if (std::ranges::any_of(options.values, is_weight)) return false;
  // A rule is a function, which no key can describe.
  return options.rules.empty();
}

/// A compile reads mapped files, so it fails if they change meanwhile instead of mixing two versions.
Compiled find_or_compile(const Source& source, const CompileOptions& options, const SourceFiles& files) {
  const auto compile_one_version = [&](const CompileOptions& own, const CodeStore* kernels) {
    Model model = compile_source(source, own, kernels);
    files.check_unchanged();
    return model;
  };
  const auto cache = is_cacheable(source, options) ? DiskCache::open(DiskCache::Shelf::Models) : std::nullopt;
  const auto key = cache ? make_key(source, options) : std::nullopt;
  if (!cache || !key) return {compile_one_version(options, nullptr)};
  if (const auto model = load(*cache, *key, options.threads)) return {*model, true};

  bool is_to_be_stored = cache->can_store();
  CompileOptions watched = options;
  watched.warn = [&](const std::string& warning) {
    is_to_be_stored = false;  // An entry would not give the warning again.
    warn(options, warning);
  };
  // A kernel's code holds the smallest constants, so it is kept only where the weights may be.
  const KernelCache kernels(DiskCache::open(DiskCache::Shelf::Kernels).value(), key->tools());
  const Model model = compile_one_version(watched, &kernels);
  const runtime::Program& program = model.program();
  const bool fits = program.code.byte_size() + program.weights.byte_size() <= cache->most_bytes();
  if (is_to_be_stored && fits && key->is_current()) {
    store_in_background(*cache, key->text(), program);
  } else {
    cache->trim();
  }
  return {model};
}

}  // namespace

Compiled compile_through_cache(const Source& source, const CompileOptions& options) {
  const SourceFiles files(source);
  Compiled compiled = find_or_compile(source, options, files);
  for (const std::filesystem::path& path : files.paths()) compiled.model.add_source(path);
  if (!options.tuning.empty()) compiled.model.add_source(options.tuning);
  return compiled;
}

void wait_for_cache() {
  while (const int count = stores_under_way) stores_under_way.wait(count);
}

}  // namespace kiln
