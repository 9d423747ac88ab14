#include "cache/cache_key.h"

#include <fmt/ranges.h>

#include "records/answers.h"
#include "support/bytes.h"
#include "support/digest.h"
#include "support/error.h"
#include "support/integer.h"
#include "support/os/build_id.h"
#include "support/os/file_status.h"
#include "support/parallel.h"
#include "support/progress.h"

namespace kiln {
namespace {

namespace fs = std::filesystem;

/// A model may take gigabytes, so this is in parts, on every core.
std::string digest_of_contents(std::span<const std::byte> bytes) {
  constexpr size_t kPart = 16 << 20;
  const auto parts = map_in_parallel(ceil_div(std::ssize(bytes), kPart), [&](size_t i) {
    check_in();
    return digest(bytes.subspan(i * kPart, std::min(kPart, bytes.size() - i * kPart)));
  });
  return fmt::format("{}", fmt::join(parts, ""));
}

}  // namespace

CacheKey::CacheKey(const Source& source, const CompileOptions& options, const Target& target) {
  const Activity activity("reading the model");
  // Any address in this library will do to find its build.
  add(build_id_at(reinterpret_cast<const void*>(&digest_of_contents)));
  add_target(target);
  tools_ = text_;
  add_options(options);
  if (!options.tuning.empty()) add_records(options.tuning, target.info());
  for (const Source::File& file : source.files()) add(digest_of_contents(bytes_of(file.bytes)));
}

bool CacheKey::is_current() const { return database_.empty() || stamp_of(database_) == database_stamp_; }

/// Each value goes with its length, so that no name can pass for several.
template <typename... Values>
void CacheKey::add(const Values&... values) {
  ((text_ += fmt::format("{}:{}", fmt::formatted_size("{}", values), values)), ...);
}

/// The key takes the target's records and not the file's bytes, which also change with every trial and with
/// the records of other targets.
void CacheKey::add_records(const fs::path& path, const TargetInfo& target) {
  database_ = path;
  database_stamp_ = stamp_of(path);
  const Database database(path, Sqlite::IfMissing::Fail);
  const std::string name = tuning_target(resolved_target(target));
  const Records records = database.records(name);
  // These decide whether there is a warning that the database does not apply.
  add(database.subjects(name), database.targets().empty());
  add(records.size());
  for (const auto& [subject, decisions] : records) {
    add(subject, decisions.size());
    for (const auto& [name, answer] : decisions) add(name, answer);
  }
}

// This names every field, so that a new one does not compile until it has been thought of.

void CacheKey::add_options(const CompileOptions& options) {
  const auto& [target, precision, shapes, dims, values, rules, tuning, warn, threads, separate, override,
               seed, state, auto_state, last_position] = options;
  add(static_cast<int>(precision), shapes.size(), dims.size(), values.size(), tuning.empty());
  add(separate.size(), override.size(), seed.has_value(), seed.value_or(0));
  add(state.size(), auto_state, last_position.size());
  for (const auto& [input, output] : state) add(input, output);
  for (const std::string& name : last_position) add(name);
  for (const std::string& name : separate) add(name);
  for (const std::string& name : override) add(name);
  for (const auto& [name, shape] : shapes) add(name, shape);
  for (const auto& [name, range] : dims) add(name, range.min, range.max);
  for (const auto& [name, value] : values) {
    if (value.cuda_device()) fail("the value of '{}' must be in host memory", name);
    add(name, to_string(value.dtype()), value.shape(), digest_of_contents(bytes_of(value)));
  }
}

/// The full target string decides every capability but a CPU's caches, which `resolved_target` adds.
void CacheKey::add_target(const Target& target) {
  add(resolved_target(target.info()), target.info().name, target.tools());
}

}  // namespace kiln
