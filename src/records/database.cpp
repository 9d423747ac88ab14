#include "records/database.h"

#include <chrono>
#include <nlohmann/json.hpp>

#include "support/containers.h"
#include "support/error.h"

namespace kiln {
namespace {

/// "Kiln", in ASCII.
constexpr int kApplicationId = 0x4b696c6e;
constexpr int kVersion = 1;

/// `target` is a `tuning_target`, `subject` is a key of `Subjects`, and `decisions` is a JSON object of
/// integers. `label` is only for people to read, and `written_at` is in seconds since 1970.
constexpr auto kTables = std::to_array<const char*>({
    R"(CREATE TABLE records (
  target TEXT NOT NULL,
  subject TEXT NOT NULL,
  decisions TEXT NOT NULL,
  label TEXT NOT NULL,
  written_at REAL NOT NULL,
  PRIMARY KEY (target, subject)
) STRICT)",
    R"(CREATE TABLE trials (
  target TEXT NOT NULL,
  subject TEXT NOT NULL,
  decisions TEXT NOT NULL,
  label TEXT NOT NULL,
  outcome TEXT NOT NULL CHECK (outcome IN ('begun', 'won', 'kept', 'lost', 'failed')),
  speedup REAL NOT NULL,
  detail TEXT NOT NULL,
  written_at REAL NOT NULL,
  PRIMARY KEY (target, subject, decisions)
) STRICT)",
});

/// In the order of `Outcome`.
constexpr auto kOutcomes = std::to_array<const char*>({"begun", "won", "kept", "lost", "failed"});

double now() {
  return std::chrono::duration<double>(std::chrono::system_clock::now().time_since_epoch()).count();
}

/// With sorted names and no spaces, so that equal decisions are equal text.
std::string to_text(const Decisions& decisions) { return nlohmann::json(decisions).dump(); }

std::optional<Decisions> parse_decisions(const std::string& text) {
  const auto json = nlohmann::json::parse(text, nullptr, false);
  const bool is_valid = json.is_object() && std::ranges::all_of(json, &nlohmann::json::is_number_integer);
  return is_valid ? std::optional(json.get<Decisions>()) : std::nullopt;
}

std::string as_text(const Sqlite::Value& value) {
  return std::visit([](const auto& held) { return fmt::format("{}", held); }, value);
}

std::string first_text(const Sqlite::Row& row) { return as_text(row.at(0)); }

int number_from(const Sqlite& file, const std::string& query) {
  return static_cast<int>(std::get<double>(file.run(query).at(0).at(0)));
}

}  // namespace

Database::Database(const std::filesystem::path& path, Sqlite::IfMissing if_missing)
    : file_(path, if_missing) {
  if (if_missing == Sqlite::IfMissing::Create && is_blank()) {
    file_.transact([&] {
      if (!is_blank()) return;  // Another tuner was quicker.
      for (const char* table : kTables) file_.run(table);
      file_.run(fmt::format("PRAGMA application_id = {}", kApplicationId));
      file_.run(fmt::format("PRAGMA user_version = {}", kVersion));
    });
  }
  if (!is_blank()) check_version();
}

bool Database::is_blank() const { return number_from(file_, "SELECT count(*) FROM sqlite_schema") == 0; }

void Database::check_version() const {
  if (number_from(file_, "PRAGMA application_id") != kApplicationId) {
    fail("{}: this SQLite file is not a tuning database", file_.path().string());
  }
  if (const int version = number_from(file_, "PRAGMA user_version"); version != kVersion) {
    fail("{}: the tuning database is of version {}, but this Kiln reads version {}", file_.path().string(),
         version, kVersion);
  }
}

/// A tuner that was killed as it began leaves a file with no tables, which holds nothing.
std::vector<Sqlite::Row> Database::select(const std::string& query, const Sqlite::Row& arguments) const {
  return is_blank() ? std::vector<Sqlite::Row>() : file_.run("SELECT " + query, arguments);
}

std::vector<std::pair<std::string, Decisions>> Database::select_decisions(const std::string& source,
                                                                          const std::string& target) const {
  const auto rows =
      select("subject, decisions FROM " + source + " WHERE target = ?1 ORDER BY written_at", {target});
  return map(rows, [&](const Sqlite::Row& row) {
    const auto decisions = parse_decisions(as_text(row[1]));
    if (!decisions) {
      fail("{}: the decisions for {} are not a JSON object of integers: {}", file_.path().string(),
           as_text(row[0]), as_text(row[1]));
    }
    return std::pair(as_text(row[0]), *decisions);
  });
}

std::vector<std::string> Database::targets() const {
  return map(select("target FROM records UNION SELECT target FROM trials ORDER BY target"), first_text);
}

std::set<std::string> Database::subjects(const std::string& target) const {
  const auto keys =
      map(select("subject FROM records WHERE target = ?1 UNION SELECT subject FROM trials WHERE target = ?1",
                 {target}),
          first_text);
  return {keys.begin(), keys.end()};
}

Records Database::records(const std::string& target) const {
  const auto rows = select_decisions("records", target);
  return {rows.begin(), rows.end()};
}

Records Database::leaders(const std::string& target) const {
  Records best = records(target);
  for (const auto& [subject, decisions] :
       select_decisions("(SELECT * FROM trials WHERE outcome = 'won')", target)) {
    best[subject] = decisions;
  }
  return best;
}

Trials Database::trials(const std::string& target, Unfinished unfinished) const {
  const char* source =
      unfinished == Unfinished::Included ? "trials" : "(SELECT * FROM trials WHERE outcome != 'begun')";
  Trials all;
  for (const auto& [subject, decisions] : select_decisions(source, target)) all[subject].insert(decisions);
  return all;
}

void Database::add_trials(const std::string& target, const std::vector<Finding>& findings) const {
  file_.transact([&] {
    for (const auto& [subject, label, decisions, outcome, speedup, detail] : findings) {
      file_.run(
          "INSERT OR REPLACE INTO trials SELECT ?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8 WHERE ?5 = 'won' OR NOT "
          "EXISTS "
          "(SELECT * FROM trials WHERE target = ?1 AND subject = ?2 AND decisions = ?3 AND outcome != "
          "'begun')",
          {target, subject, to_text(decisions), label, kOutcomes[static_cast<size_t>(outcome)], speedup,
           detail, now()});
    }
  });
}

void Database::set_records(const std::string& target, const std::vector<Finding>& records) const {
  file_.transact([&] {
    for (const Finding& record : records) {
      const Sqlite::Row row = {target, record.subject, to_text(record.decisions), record.label, now()};
      file_.run("INSERT OR REPLACE INTO records VALUES (?1, ?2, ?3, ?4, ?5)", row);
      file_.run(
          "UPDATE trials SET outcome = iif(decisions = ?3, 'kept', 'lost'), written_at = ?5 "
          "WHERE target = ?1 AND subject = ?2 AND outcome = 'won'",
          row);
    }
  });
}

void Database::reject_winners(const std::string& target, const std::vector<std::string>& subjects) const {
  file_.transact([&] {
    for (const std::string& subject : subjects) {
      file_.run(
          "UPDATE trials SET outcome = 'lost', written_at = ?3 WHERE target = ?1 AND subject = ?2 AND "
          "outcome = 'won'",
          {target, subject, now()});
    }
  });
}

void Database::forget(const std::string& target, const std::vector<std::string>& subjects) const {
  file_.transact([&] {
    for (const std::string& subject : subjects) {
      file_.run("DELETE FROM records WHERE target = ?1 AND subject = ?2", {target, subject});
      file_.run("DELETE FROM trials WHERE target = ?1 AND subject = ?2", {target, subject});
    }
  });
}

void Database::merge(const Database& other) const {
  const std::vector<Sqlite::Row> records = other.select("* FROM records");
  const std::vector<Sqlite::Row> trials = other.select("* FROM trials WHERE outcome != 'begun'");
  file_.transact([&] {
    for (const Sqlite::Row& row : records) {
      file_.run(
          "INSERT OR REPLACE INTO records SELECT ?1, ?2, ?3, ?4, ?5 WHERE NOT EXISTS "
          "(SELECT * FROM records WHERE target = ?1 AND subject = ?2 AND written_at >= ?5)",
          row);
    }
    for (const Sqlite::Row& row : trials) {
      file_.run(
          "INSERT OR REPLACE INTO trials SELECT ?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8 WHERE NOT EXISTS (SELECT * "
          "FROM trials WHERE target = ?1 AND subject = ?2 AND decisions = ?3 AND written_at >= ?8 AND "
          "outcome != 'begun')",
          row);
    }
  });
}

}  // namespace kiln
