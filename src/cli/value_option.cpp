#include "cli/value_option.h"

#include <charconv>

#include "cli/commands.h"
#include "support/bytes.h"
#include "support/error.h"
#include "support/foreign_files.h"
#include "support/mapped_file.h"
#include "support/npy.h"

namespace kiln::cli {
namespace {

template <typename Number>
std::optional<Array> parse_list(std::string_view text, DType dtype) {
  std::vector<Number> numbers;
  for (size_t start = 0; !text.empty() && start <= text.size();) {
    const std::string_view item = text.substr(start, text.find(',', start) - start);
    start += item.size() + 1;
    Number& number = numbers.emplace_back(item == "true");
    if (item == "true" || item == "false") continue;
    const auto [end, error] = std::from_chars(item.begin(), item.end(), number);
    if (error != std::errc() || end != item.end()) return std::nullopt;
  }
  Array array(dtype, {std::ssize(numbers)});
  std::ranges::copy(numbers, array.values<Number>().begin());
  return array;
}

Array read_npy(const std::string& path) {
  const Array file = map_file(path);
  try {
    reject_lfs_pointer(bytes_of(file));
    return parse_npy(file);
  } catch (const Error&) {
    rethrow_with_context(path);
  }
}

}  // namespace

std::pair<std::string, Array> parse_value_option(const std::string& text) {
  // A name may hold an equals sign, and so may a path, but a list does not.
  const bool is_file = text.ends_with(".npy");
  const size_t equals = is_file ? text.find('=') : text.rfind('=');
  if (equals != std::string::npos && equals != 0) {
    const std::string name = text.substr(0, equals);
    const std::string value = text.substr(equals + 1);
    if (is_file) return {name, read_npy(value)};
    if (const auto integers = parse_list<int64_t>(value, DType::I64)) return {name, *integers};
    if (const auto reals = parse_list<double>(value, DType::F64)) return {name, *reals};
  }
  fail<UsageError>("--value {}: write it as INPUT=1,2,3 or as INPUT=FILE.npy", text);
}

}  // namespace kiln::cli
