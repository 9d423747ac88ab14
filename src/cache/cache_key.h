#pragma once

#include <filesystem>
#include <string>

#include "frontend/source.h"
#include "targets/target.h"

namespace kiln {

/// Everything that decides the result of a compile, except a user's rules: the exact builds of Kiln and of
/// the code generator, the target, the options, the tuning records, and the bytes of the model's files. Their
/// paths and dates do not count.
class CacheKey {
 public:
  /// `source` must be in files, or be a snapshot of files. A snapshot has the same key as its files.
  CacheKey(const Source& source, const CompileOptions& options, const Target& target);

  const std::string& text() const { return text_; }
  /// The part that names the tools and the target.
  const std::string& tools() const { return tools_; }

  /// Whether the tuning database is as it was when its records went into the key.
  bool is_current() const;

 private:
  template <typename... Values>
  void add(const Values&... values);

  void add_records(const std::filesystem::path& path, const TargetInfo& target);
  void add_options(const CompileOptions& options);
  void add_target(const Target& target);

  std::string text_;
  std::string tools_;
  std::filesystem::path database_;
  std::string database_stamp_;
};

}  // namespace kiln
