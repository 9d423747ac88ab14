#include "cli/profile/profile.h"
#include "support/containers.h"
#include "support/error.h"
#include "support/text.h"

namespace kiln::cli {
namespace {

constexpr std::string_view kFrame =
#include "cli/profile/page/frame.html.inc"
    ;
constexpr std::string_view kStyle =
#include "cli/profile/page/style.css.inc"
    ;
constexpr std::string_view kScript =
// clang-format off: they run in this order.
#include "cli/profile/page/tools.js.inc"
#include "cli/profile/page/plots.js.inc"
#include "cli/profile/page/report.js.inc"
    ;
// clang-format on

/// Spells out what would be invisible in a name, or would reorder the text around it.
void make_printable(Json& value) {
  if (value.is_string()) value = printable(value.get<std::string>());
  if (!value.is_structured()) return;
  for (Json& part : value) make_printable(part);
}

Json timeline_data(const Profile& profile) {
  // A launch that never ran has no row.
  Json launches(profile.costs.size(), Json{{"row", nullptr}, {"seconds", 0}, {"live", 0}});
  for (size_t row = 0; row < profile.rows.size(); ++row) {
    for (const size_t launch : profile.rows[row].group.launches) {
      launches[launch] = {{"row", row},
                          {"seconds", profile.costs[launch].seconds},
                          {"live", profile.arena.live_bytes[launch]}};
    }
  }
  const auto tenants = map(profile.arena.tenants, [](const Tenant& tenant) {
    return Json{
        {"offset", tenant.offset}, {"bytes", tenant.bytes}, {"first", tenant.first}, {"last", tenant.last}};
  });
  return {{"launches", launches}, {"tenants", tenants}, {"in_images", profile.arena.tensors_in_images}};
}

Json page_data(const Profile& profile) {
  Json data = {{"file", profile.file},
               {"inputs", profile.sizes.describe_inputs(profile.model)},
               {"weight_bytes", profile.model.memory().weight_bytes},
               {"figures", figures_of(profile)},
               {"cells", cells_of(profile, profile.rows)},
               {"timeline", timeline_data(profile)}};
  make_printable(data);
  data["roofs_fault"] = profile.roofs_fault;
  if (!profile.listings) return data;
  data["listings"] = Json::object();
  for (const auto& [kernel, listing] : *profile.listings) {
    data["listings"][kernel] = {{"trace", listing.trace}, {"loops", listing.loops}, {"code", listing.code}};
  }
  return data;
}

/// With no '<', nothing in it can end the script element that holds it.
std::string as_script_text(const Json& data) {
  std::string text;
  for (const char letter : data.dump(-1, ' ', true, Json::error_handler_t::replace)) {
    text += letter == '<' ? std::string_view("\\u003c") : std::string_view(&letter, 1);
  }
  return text;
}

}  // namespace

std::string page_of(const Profile& profile) {
  return fmt::format(fmt::runtime(kFrame), fmt::arg("style", kStyle), fmt::arg("script", kScript),
                     fmt::arg("data", as_script_text(page_data(profile))));
}

}  // namespace kiln::cli
