#include "graph/state/pairs.h"

#include <array>
#include <cctype>
#include <set>

#include "arith/simplify.h"
#include "support/containers.h"
#include "support/error.h"

namespace kiln {
namespace {

using Words = std::vector<std::string>;

/// In lower case: "past_key_values.0.key" has five.
Words words_of(std::string_view name) {
  Words words(1);
  for (const unsigned char c : name) {
    if (c > 127 || std::isalnum(c) != 0) {
      words.back() += static_cast<char>(std::tolower(c));
    } else {
      words.emplace_back();
    }
  }
  std::erase(words, "");
  return words;
}

/// Returns whether there were any.
bool strike(Words& words, std::initializer_list<std::string_view> marks) {
  return std::erase_if(words, [&](const std::string& word) { return contains(marks, word); }) > 0;
}

void strike_key_values(Words& words) {
  constexpr auto kBoth = std::to_array<std::string_view>({"key", "values"});
  const auto found = std::ranges::search(words, kBoth);
  words.erase(found.begin(), found.end());
}

/// Whether exporters would name one tensor so, before a step and after it.
bool are_named_as_pair(std::string_view input, std::string_view output) {
  Words before = words_of(input);
  Words after = words_of(output);
  if (before.size() == 1 && after.size() == 1) {
    constexpr auto kRecurrent = std::to_array<std::string_view>({"h", "c", "h0", "c0", "state"});
    const std::string stem = before[0].substr(0, before[0].find('0'));
    if (contains(kRecurrent, before[0]) && after[0] == stem + "n") return true;
  }
  const bool is_earlier = strike(before, {"past", "prev", "previous", "old"});
  const bool is_later = strike(after, {"present", "next", "new", "updated"});
  strike(before, {"in", "input"});
  const bool comes_out = strike(after, {"out", "output"});
  strike_key_values(before);
  strike_key_values(after);
  if (before != after || (before.empty() && !(is_earlier && is_later))) return false;
  // An image that goes in and comes out is no state.
  return is_earlier || is_later ||
         (comes_out && strike(before, {"cache", "caches", "state", "states", "h", "c"}));
}

void check_is_fed(const Graph& graph, const std::string& input) {
  if (!contains(graph.defaults, input)) return;
  fail(
      "input '{0}' has a default value, so it is a constant and cannot be state\n"
      "  hint: with --override {0} it can, and a stream then starts it as zeros",
      input);
}

const Port& find_port(const std::vector<Port>& ports, const std::string& name, std::string_view kind) {
  const auto found = std::ranges::find(ports, name, &Port::name);
  if (found != ports.end()) return *found;
  fail("the option 'state' names the {} '{}', which the model lacks; it has '{}'", kind, name,
       fmt::join(map(ports, &Port::name), "', '"));
}

void check_suit(const StatePair& pair) {
  const Buffer& input = pair.input.buffer;
  const Buffer& output = pair.output.buffer;
  const auto may_agree = [](const Expr& a, const Expr& b) { return !is_const(a) || !can_prove(a != b); };
  if (input.dtype() == output.dtype() && !pair.output.rank.defined() &&
      std::ranges::equal(input.shape(), output.shape(), may_agree)) {
    return;
  }
  fail("output '{}' is {}{}, so it cannot be the next value of input '{}', which is {}{}", pair.output.name,
       to_string(output.dtype()), describe(output.shape()), pair.input.name, to_string(input.dtype()),
       describe(input.shape()));
}

std::map<std::string, std::string> with_found_pairs(const Graph& graph,
                                                    std::map<std::string, std::string> pairs) {
  for (const Port& input : graph.inputs) {
    const auto partners =
        filter(graph.outputs, [&](const Port& output) { return are_named_as_pair(input.name, output.name); });
    if (partners.empty() || pairs.contains(input.name)) continue;
    if (partners.size() > 1) {
      fail("the next value of input '{0}' may be '{1}' or '{2}'\n  hint: choose, as in --state {0}={1}",
           input.name, partners[0].name, partners[1].name);
    }
    pairs[input.name] = partners[0].name;
  }
  if (!pairs.empty()) return pairs;
  fail(
      "no input and output are named as state is, such as 'past.0.key' and 'present.0.key'; the model takes "
      "'{}', and gives '{}'\n  hint: name each pair, as in --state h=hn; in Python, state={{\"h\": \"hn\"}}",
      fmt::join(map(graph.inputs, &Port::name), "', '"), fmt::join(map(graph.outputs, &Port::name), "', '"));
}

}  // namespace

std::vector<StatePair> pair_state(const Graph& graph, const CompileOptions& options) {
  std::map<std::string, std::string> names = options.state;
  for (const auto& [input, declared] : graph.declared_states) names[input] = declared.output;
  if (options.auto_state) names = with_found_pairs(graph, names);
  std::set<std::string> taken;
  for (const auto& [input, output] : names) {
    check_is_fed(graph, input);
    find_port(graph.inputs, input, "input");
    if (!taken.insert(output).second) fail("output '{}' cannot be the next value of two inputs", output);
  }
  std::vector<StatePair> pairs;
  for (const Port& input : graph.inputs) {
    if (!names.contains(input.name)) continue;
    check_suit(pairs.emplace_back(input, find_port(graph.outputs, names.at(input.name), "output")));
    const auto declared = graph.declared_states.find(input.name);
    if (declared != graph.declared_states.end()) pairs.back().first_value = declared->second.first_value;
  }
  return pairs;
}

}  // namespace kiln
