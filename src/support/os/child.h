#pragma once

#include <functional>
#include <optional>
#include <string>

#include "kiln/error.h"
#include "support/os/descriptor.h"
#include "support/os/fork.h"

namespace kiln {

/// `fork_process`, with whatever the program around Kiln must do before and after it.
using Fork = std::function<ProcessId()>;

/// The child crashed, or ran out of time. It is gone, and can be asked nothing more.
class ChildLost : public Error {
 public:
  using Error::Error;
};

/// A process that answers questions, so that a crash or a hang costs only the answer. It does not outlive
/// this object, or the thread that made it.
class Child {
 public:
  using Answer = std::function<std::string(const std::string& question)>;

  Child(const Fork& fork, const Answer& answer);
  Child(const Child&) = delete;
  Child& operator=(const Child&) = delete;
  ~Child();

  /// What `answer` throws in the child is thrown here, as an `Error`.
  std::string ask(const std::string& question, std::optional<double> time_limit = std::nullopt);

 private:
  void await_reply(std::optional<double> time_limit);
  /// Returns the status that `waitpid` gives.
  int end();

  Descriptor socket_;
  ProcessId process_ = -1;
};

}  // namespace kiln
