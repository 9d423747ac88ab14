#include <algorithm>

#include "schedule/state.h"
#include "support/text.h"

namespace kiln {

void add_note(Schedule& s, std::string text) {
  ScheduleState state = s.state();
  const size_t position = state.trace().size();
  const auto is_same = [&](const Note& note) { return note.position == position && note.text == text; };
  if (std::ranges::any_of(state.notes_, is_same)) return;
  state.notes_.push_back({position, std::move(text)});
  s = Schedule(std::move(state));
}

std::string annotated_trace(const Schedule& s) {
  const std::vector<std::string>& steps = s.state().trace();
  std::string text;
  for (size_t position = 0; position <= steps.size(); ++position) {
    for (const Note& note : s.state().notes()) {
      if (note.position == position) text += "#   " + printable(note.text) + "\n";
    }
    if (position < steps.size()) text += steps[position] + "\n";
  }
  return text;
}

}  // namespace kiln
