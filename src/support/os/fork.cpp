#include "support/os/fork.h"

#include <fcntl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cerrno>

#include "support/bytes.h"
#include "support/os/descriptor.h"

namespace kiln {

ProcessId fork_process() { return fork(); }

int wait_for_process(ProcessId child) {
  int status = 0;
  while (waitpid(child, &status, 0) < 0 && errno == EINTR) {
  }
  return status;
}

std::optional<std::string> call_in_a_child(FunctionRef<std::string()> work) {
  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC) != 0) return std::nullopt;
  const Descriptor reader(ends[0]);
  Descriptor writer(ends[1]);
  const ProcessId child = fork();
  if (child < 0) return std::nullopt;
  if (child == 0) [&]() noexcept { _exit(writer.write_all(bytes_of(work())) ? 0 : 1); }();

  writer = Descriptor();
  std::string result = reader.read_to_end();
  wait_for_process(child);
  return result;
}

}  // namespace kiln
