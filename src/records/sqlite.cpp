#include "records/sqlite.h"

#include <sqlite3.h>

#include "support/containers.h"
#include "support/error.h"

namespace kiln {
namespace {

constexpr int kPatienceMilliseconds = 60'000;

Sqlite::Value column_of(sqlite3_stmt* statement, int column) {
  const int type = sqlite3_column_type(statement, column);
  if (type == SQLITE_INTEGER || type == SQLITE_FLOAT) return sqlite3_column_double(statement, column);
  const auto* text = reinterpret_cast<const char*>(sqlite3_column_text(statement, column));
  return text == nullptr ? "" : text;
}

}  // namespace

Sqlite::Sqlite(std::filesystem::path path, IfMissing if_missing) : path_(std::move(path)) {
  // Even a reader asks to write, since it may have to roll back what a killed writer left. A file that is
  // protected is then opened for reading. An absolute path is never taken for ":memory:" or a URI.
  const int flags = SQLITE_OPEN_READWRITE | (if_missing == IfMissing::Create ? SQLITE_OPEN_CREATE : 0);
  sqlite3* connection = nullptr;
  const int status = sqlite3_open_v2(std::filesystem::absolute(path_).c_str(), &connection, flags, nullptr);
  connection_.reset(connection, sqlite3_close);
  if (status != SQLITE_OK) fail_with_last_error();
  sqlite3_busy_timeout(connection, kPatienceMilliseconds);
}

std::vector<Sqlite::Row> Sqlite::run(const std::string& statement, const Row& arguments) const {
  sqlite3_stmt* prepared = nullptr;
  if (sqlite3_prepare_v2(connection_.get(), statement.c_str(), -1, &prepared, nullptr) != SQLITE_OK) {
    fail_with_last_error();
  }
  const std::unique_ptr<sqlite3_stmt, int (*)(sqlite3_stmt*)> owner(prepared, sqlite3_finalize);
  for (int position = 1; const Value& argument : arguments) {
    const Overloaded bind{[&](const std::string& text) {
                            return sqlite3_bind_text(prepared, position, text.c_str(), -1, SQLITE_STATIC);
                          },
                          [&](double number) { return sqlite3_bind_double(prepared, position, number); }};
    if (std::visit(bind, argument) != SQLITE_OK) fail_with_last_error();
    ++position;
  }

  std::vector<Row> rows;
  for (int status = sqlite3_step(prepared); status != SQLITE_DONE; status = sqlite3_step(prepared)) {
    if (status != SQLITE_ROW) fail_with_last_error();
    Row& row = rows.emplace_back();
    for (int i = 0; i < sqlite3_column_count(prepared); ++i) row.push_back(column_of(prepared, i));
  }
  return rows;
}

void Sqlite::transact(FunctionRef<void()> changes) const {
  run("BEGIN IMMEDIATE");
  try {
    changes();
    run("COMMIT");
  } catch (...) {
    sqlite3_exec(connection_.get(), "ROLLBACK", nullptr, nullptr, nullptr);
    throw;
  }
}

void Sqlite::fail_with_last_error() const {
  const int cause =
      sqlite3_errcode(connection_.get()) == SQLITE_CANTOPEN ? sqlite3_system_errno(connection_.get()) : 0;
  fail("{}: cannot use the tuning database: {}", path_.string(),
       cause != 0 ? std::generic_category().message(cause) : sqlite3_errmsg(connection_.get()));
}

}  // namespace kiln
