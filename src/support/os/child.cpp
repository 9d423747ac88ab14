#include "support/os/child.h"

#include <poll.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <cstring>

#include "support/error.h"
#include "support/os/last_error.h"
#include "support/progress.h"

namespace kiln {
namespace {

// The last byte of a reply.
constexpr char kAnswered = 'a';
constexpr char kThrew = 't';

/// Repeats a `send` or a `recv` until it has moved all the bytes. Returns whether it could.
template <typename Byte, typename Move>
bool move_all(Byte* bytes, size_t count, const Move& move) {
  while (count > 0) {
    const ssize_t moved = move(bytes, count);
    if (moved < 0 && errno == EINTR) continue;
    if (moved <= 0) return false;
    bytes += moved;
    count -= moved;
  }
  return true;
}

/// A message is its length, and then its bytes.
bool send_message(const Descriptor& socket, const std::string& message) {
  const auto move = [&](const char* bytes, size_t count) {
    return send(socket.get(), bytes, count, MSG_NOSIGNAL);
  };
  const size_t length = message.size();
  return move_all(reinterpret_cast<const char*>(&length), sizeof(length), move) &&
         move_all(message.data(), length, move);
}

std::optional<std::string> receive_message(const Descriptor& socket) {
  const auto move = [&](char* bytes, size_t count) { return recv(socket.get(), bytes, count, 0); };
  size_t length = 0;
  if (!move_all(reinterpret_cast<char*>(&length), sizeof(length), move)) return std::nullopt;
  std::string message(length, '\0');
  return move_all(message.data(), length, move) ? std::optional(std::move(message)) : std::nullopt;
}

/// Hides the progress listener that the child has inherited from its parent.
class Silence final : public ProgressListener {
  void on_progress(const Activity& /*activity*/) override {}
};

[[noreturn]] void serve(const Descriptor& socket, const Child::Answer& answer, ProcessId parent) noexcept {
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  if (getppid() != parent) _exit(1);
  // A crash is an answer like any other, and needs no report and no core. Ctrl-C is for the parent to act on.
  for (const int number : {SIGABRT, SIGBUS, SIGFPE, SIGILL, SIGSEGV, SIGTERM}) std::signal(number, SIG_DFL);
  std::signal(SIGINT, SIG_IGN);
  const rlimit nothing{};
  setrlimit(RLIMIT_CORE, &nothing);

  const Silence silence;
  const auto reply_to = [&](const std::string& question) {
    try {
      return answer(question) + kAnswered;
    } catch (const std::exception& error) {
      return std::string(error.what()) + kThrew;
    }
  };
  while (const auto question = receive_message(socket)) {
    if (!send_message(socket, reply_to(*question))) break;
  }
  _exit(0);
}

}  // namespace

Child::Child(const Fork& fork, const Answer& answer) {
  std::array<int, 2> ends{};
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0) {
    fail("cannot start a process for the candidates: {}", last_system_error());
  }
  socket_ = Descriptor(ends[0]);
  const Descriptor childs_end(ends[1]);
  const ProcessId parent = getpid();
  process_ = fork();
  if (process_ < 0) fail("cannot start a process for the candidates: {}", last_system_error());
  if (process_ > 0) return;
  socket_ = Descriptor();
  serve(childs_end, answer, parent);
}

Child::~Child() {
  if (process_ > 0) end();
}

std::string Child::ask(const std::string& question, std::optional<double> time_limit) {
  KILN_ASSERT(process_ > 0);
  std::optional<std::string> reply;
  if (send_message(socket_, question)) {
    await_reply(time_limit);
    reply = receive_message(socket_);
  }
  if (!reply) {
    const int status = end();
    if (WIFSIGNALED(status)) fail<ChildLost>("it crashed: {}", strsignal(WTERMSIG(status)));
    fail<ChildLost>("it exited with the status {}", WEXITSTATUS(status));
  }
  const bool threw = reply->back() == kThrew;
  reply->pop_back();
  if (threw) fail("{}", *reply);
  return *reply;
}

/// Counts waits instead of reading a clock, so that being suspended, as by Ctrl-Z, uses up no time.
void Child::await_reply(std::optional<double> time_limit) {
  constexpr int kMilliseconds = 50;
  pollfd watched{.fd = socket_.get(), .events = POLLIN};
  for (double waited = 0; !time_limit || waited < *time_limit; check_in()) {
    const int ready = poll(&watched, 1, kMilliseconds);
    if (ready > 0) return;
    if (ready == 0) waited += kMilliseconds / 1000.0;
  }
  end();
  fail<ChildLost>("it was stopped at the time limit");
}

int Child::end() {
  const ProcessId process = std::exchange(process_, -1);
  kill(process, SIGKILL);
  return wait_for_process(process);
}

}  // namespace kiln
