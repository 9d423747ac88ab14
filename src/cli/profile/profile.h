#pragma once

#include <optional>
#include <string>

#include "cli/kernels.h"
#include "cli/profile/arena.h"
#include "cli/profile/roofs.h"
#include "cli/sizes_run.h"
#include "driver/listing.h"
#include "measure/measurement.h"
#include "support/json.h"

namespace kiln::cli {

inline LaunchCost& operator+=(LaunchCost& sum, const LaunchCost& part) {
  return sum = {sum.seconds + part.seconds, sum.flops + part.flops, sum.bytes_moved + part.bytes_moved};
}

/// A kernel that ran, or one launch of it.
struct Row {
  LaunchGroup group;
  LaunchCost cost;
  /// Of its slowest launch.
  measure::LaunchShapes shapes;
  bool has_other_shapes = false;
};

/// What `kiln profile` has found. Each report is a view of it.
struct Profile : measure::KernelTimes {
  std::string file;
  Model model;
  SizesRun sizes;
  int threads = 0;
  /// Present if the times were taken by `kiln-measure`, and not here.
  std::optional<measure::Measurement> elsewhere;

  /// For each launch, as in `LaunchInfo`.
  std::vector<std::string> factor_types;
  std::vector<Row> rows;
  LaunchCost total;
  ArenaUse arena;

  /// Absent unless asked for.
  std::optional<Roofs> roofs;
  /// Why a page has none.
  std::string roofs_fault;
  /// Absent for a .kiln file, and unless a page is asked for.
  std::optional<Listings> listings;
};

// figures.cpp
using Cells = std::vector<std::string>;
/// Some rows as one, under another name.
Row sum_of(std::span<const Row> rows, std::string name);
Json figures_of(const Profile& profile);
/// What the terminal's table and the page's share: the headings, each of the rows, and the total.
std::vector<Cells> cells_of(const Profile& profile, const std::vector<Row>& rows);

// table.cpp
/// For a terminal. Unless `in_full`, the fastest kernels share one row.
std::string table_of(const Profile& profile, bool in_full);

// page.cpp
std::string page_of(const Profile& profile);

// timeline.cpp
/// In the Trace Event format, which Perfetto and chrome://tracing open.
std::string timeline_of(const Profile& profile);

}  // namespace kiln::cli
