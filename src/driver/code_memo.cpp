#include "driver/code_memo.h"

#include "ir/printer.h"
#include "support/bytes.h"
#include "support/digest.h"
#include "support/error.h"

namespace kiln {

std::vector<EntryPoint> CodeMemo::recall_or(Kernel& kernel, FunctionRef<std::vector<EntryPoint>()> generate) {
  const std::string key =
      fmt::format("{} {} {}", kernel.name, kernel.key, digest(bytes_of(structural_key(kernel.function))));
  std::unique_lock lock(mutex_);
  if (const auto entry = entries_.find(key); entry != entries_.end()) {
    kernel.function = entry->second.function;
    kernel.dims = entry->second.dims;
    return entry->second.code;
  }
  lock.unlock();
  std::vector<EntryPoint> code = generate();
  lock.lock();
  entries_.emplace(key, Entry{kernel.function, kernel.dims, code});
  return code;
}

}  // namespace kiln
