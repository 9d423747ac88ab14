#include "schedule/state.h"

namespace kiln {

int64_t Schedule::choose(std::string_view name, const std::vector<int64_t>& options) {
  Chooser chooser = state().chooser();
  const int64_t answer = chooser.choose(name, options);
  set_chooser(*this, std::move(chooser));
  return answer;
}

void set_chooser(Schedule& s, Chooser chooser) {
  ScheduleState state = s.state();
  state.chooser_ = std::move(chooser);
  s = Schedule(std::move(state));
}

}  // namespace kiln
