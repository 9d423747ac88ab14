#include "runtime/cpu/team.h"

#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <functional>
#include <latch>
#include <limits>
#include <map>
#include <mutex>
#include <thread>
#include <utility>

#include "support/scope_exit.h"
#include "tests/support/helpers.h"

namespace kiln::test {
namespace {

using namespace runtime;
using testing::ElementsAre;
using testing::Pair;

/// Gets a range of iterations, and the seat of the thread that runs them.
using Body = std::function<void(int64_t begin, int64_t end, size_t seat)>;

void run_loop(Team& team, int64_t count, const Body& body) {
  // With one byte of scratch for each thread, a thread's scratch tells its seat.
  static std::array<std::byte, 64> scratch;
  const auto kernel = [](void* const* buffers, const int64_t* dims, const KernelContext* context) {
    const auto task = [](const void* closure, int64_t begin, int64_t end, std::byte* own) {
      (*static_cast<const Body*>(closure))(begin, end, static_cast<size_t>(own - scratch.data()));
    };
    context->parallel_for(context, task, buffers[0], dims[0]);
  };
  void* const closure = const_cast<Body*>(&body);
  const ScopeExit dismiss([&] { team.dismiss(); });
  team.call(kernel, &closure, &count, {.workers = scratch.data(), .bytes_per_worker = 1});
}

/// Where each thread begins, if none goes on until all have begun.
std::vector<int64_t> first_iterations(int threads, int64_t count) {
  Team team(threads);
  std::latch all_begun(threads);
  std::vector<int64_t> first(threads, -1);
  run_loop(team, count, [&](int64_t begin, int64_t, size_t seat) {
    if (first[seat] >= 0) return;
    first[seat] = begin;
    all_begun.arrive_and_wait();
  });
  return first;
}

TEST(Team, RunsEveryIterationOnce) {
  for (const int threads : {1, 2, 3, 8}) {
    Team team(threads);
    for (const int64_t count : {0, 1, 2, 3, 7, 127, 129, 1000, 100'003}) {
      for (int round = 0; round < (count < 200 ? 200 : 3); ++round) {
        std::vector<int> visits(count);
        run_loop(team, count, [&](int64_t begin, int64_t end, size_t) {
          for (int64_t i = begin; i < end; ++i) ++visits[i];
        });
        ASSERT_EQ(visits, std::vector(count, 1)) << threads << " threads";
      }
    }
  }
}

TEST(Team, CutsTheLargestCountWithoutOverflow) {
  constexpr int64_t kCount = std::numeric_limits<int64_t>::max();
  Team team(3);
  std::mutex mutex;
  std::map<int64_t, int64_t> ranges;
  run_loop(team, kCount, [&](int64_t begin, int64_t end, size_t) {
    const std::scoped_lock lock(mutex);
    ranges[begin] = end;
  });
  int64_t reached = 0;
  for (const auto& [begin, end] : ranges) EXPECT_EQ(begin, std::exchange(reached, end));
  EXPECT_EQ(reached, kCount);
}

TEST(Team, OfOneMakesOneCall) {
  Team team(1);
  std::vector<std::pair<int64_t, int64_t>> calls;
  run_loop(team, 1000, [&](int64_t begin, int64_t end, size_t) { calls.emplace_back(begin, end); });
  EXPECT_THAT(calls, ElementsAre(Pair(0, 1000)));
}

TEST(Team, StartsEachThreadAtTheFrontOfItsShare) {
  EXPECT_THAT(first_iterations(2, 2), ElementsAre(0, 1));
  EXPECT_THAT(first_iterations(4, 1'000'000), ElementsAre(0, 250'000, 500'000, 750'000));
}

TEST(Team, TakesOverTheShareOfAThreadThatStalls) {
  Team team(2);
  std::atomic<int64_t> done = 0;
  int64_t stalled_on = 0;
  run_loop(team, 1000, [&](int64_t begin, int64_t end, size_t) {
    done += end - begin;
    if (begin != 0) return;
    stalled_on = end;
    while (done != 1000) std::this_thread::yield();
  });
  EXPECT_LT(stalled_on, 250);
}

TEST(Worker, ThatNeverWakesIsNotWaitedFor) {
  struct : Job {
    void take_part(size_t) override { ADD_FAILURE() << "the offer was withdrawn"; }
  } job;
  Worker without_a_thread;
  without_a_thread.offer(job, 1);
  without_a_thread.settle();
}

/// The scheduler's state of each worker: R for running, S for sleeping.
std::string worker_states() {
  std::string states;
  for (const auto& task : std::filesystem::directory_iterator("/proc/self/task")) {
    std::string id;
    std::string name;
    std::string state;
    std::ifstream(task.path() / "stat") >> id >> name >> state;
    if (name == "(kiln-worker)") states += state;
  }
  return states;
}

TEST(ThreadPool, SleepsWhenIdleAndWakesAgain) {
  first_iterations(3, 3);
  const std::string asleep(worker_states().size(), 'S');
  ASSERT_GE(asleep.size(), 2);
  for (int tries = 0; tries < 10'000 && worker_states() != asleep; ++tries) usleep(1000);
  EXPECT_EQ(worker_states(), asleep);
  EXPECT_THAT(first_iterations(3, 3), ElementsAre(0, 1, 2));
}

TEST(ThreadPool, IsSharedByTeams) {
  first_iterations(3, 3);
  const size_t workers = worker_states().size();
  for (int i = 0; i < 10; ++i) first_iterations(3, 3);
  EXPECT_EQ(worker_states().size(), workers);
}

/// Like OpenMP, it may bring fewer threads than it is asked for.
template <unsigned kMost>
void fork_join(void (*body)(void*), void* data, unsigned threads, unsigned /*flags*/) {
  std::vector<std::jthread> others;
  for (unsigned i = 1; i < std::min(threads, kMost); ++i) others.emplace_back(body, data);
  body(data);
}

TEST(ThreadPool, TakesLentThreadsInsteadOfItsOwn) {
  const size_t workers = worker_states().size();
  const int threads = static_cast<int>(workers) + 2;
  with_lent_threads(fork_join<64>, threads, [&] {
    for (int run = 0; run < 3; ++run)
      EXPECT_THAT(first_iterations(threads, threads), testing::Each(testing::Ge(0)));
  });
  EXPECT_EQ(worker_states().size(), workers);
}

TEST(ThreadPool, DoesTheShareOfALentThreadThatNeverComes) {
  std::atomic<int64_t> done = 0;
  Team team(4);
  with_lent_threads(fork_join<2>, 4, [&] {
    run_loop(team, 1000, [&](int64_t begin, int64_t end, size_t) { done += end - begin; });
  });
  EXPECT_EQ(done, 1000);
}

TEST(ThreadPool, GivesLentThreadsBackWhenTheWorkFails) {
  EXPECT_THROW(with_lent_threads(fork_join<3>, 3, [] { throw std::runtime_error("failed"); }),
               std::runtime_error);
}

TEST(ThreadPool, StartsAfreshInAForkedChild) {
  first_iterations(3, 3);
  const auto child = [] {
    alarm(60);  // A pool that counts on the parent's threads would wait for ever.
    _exit(first_iterations(3, 3) == std::vector<int64_t>{0, 1, 2} ? 0 : 1);
  };
  const pid_t pid = fork();
  if (pid == 0) child();
  int status = -1;
  ASSERT_EQ(waitpid(pid, &status, 0), pid);
  EXPECT_EQ(status, 0);
}

}  // namespace
}  // namespace kiln::test
