#pragma once

#include <filesystem>
#include <string>

#include "frontend/source.h"
#include "targets/target.h"

namespace kiln {

/// All that decides the result of a compile, but for a user's rules.
class CacheKey {
 public:
  /// `source` is in files or a snapshot, which has the key of its files.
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
