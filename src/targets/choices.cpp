#include "targets/choices.h"

#include "schedule/state.h"

namespace kiln {

int64_t choose_afresh(Schedule& s, std::string_view name, const std::vector<int64_t>& options) {
  std::set<std::string> asked;
  for (const Question& question : s.state().chooser().questions()) asked.insert(question.name);
  return s.choose(claim_name(asked, std::string(name)), options);
}

bool choose_whether(Schedule& s, std::string_view name, bool is_likely) {
  return choose_afresh(s, name, {is_likely ? 1 : 0, is_likely ? 0 : 1}) == 1;
}

std::vector<int64_t> scaled_options(int64_t best, int64_t least, int64_t most) {
  std::vector<int64_t> options = {best};
  for (const int64_t option : {best / 2, best * 2, best / 4, best * 4}) {
    if (option >= least && option <= most) options.push_back(option);
  }
  return options;
}

}  // namespace kiln
