#pragma once

#include <filesystem>
#include <memory>
#include <string>
#include <variant>
#include <vector>

#include "support/function_ref.h"

struct sqlite3;

namespace kiln {

/// A connection to an SQLite file. Errors name the file.
class Sqlite {
 public:
  using Value = std::variant<std::string, double>;
  using Row = std::vector<Value>;

  enum class IfMissing : uint8_t { Fail, Create };

  Sqlite(std::filesystem::path path, IfMissing if_missing);

  const std::filesystem::path& path() const { return path_; }

  /// Runs one statement, whose ?1, ?2 and so on stand for `arguments`.
  std::vector<Row> run(const std::string& statement, const Row& arguments = {}) const;

  /// All of `changes` or none, even if the process is killed. Other writers wait for their turn.
  void transact(FunctionRef<void()> changes) const;

 private:
  [[noreturn]] void fail_with_last_error() const;

  std::filesystem::path path_;
  std::shared_ptr<sqlite3> connection_;
};

}  // namespace kiln
