#pragma once

#include <map>
#include <span>
#include <unordered_map>
#include <vector>

#include "counts.h"
#include "event.h"
#include "hardware.h"

namespace emu {

/// The device's address of each of a launch's buffers, by the host's. They are aligned differently.
using DeviceAddresses = std::map<uint64_t, uint64_t>;

/// Gathers the events of one block's threads into the requests that its warps would make.
///
/// It relies on the order in which BlockRunner runs them: one warp at a time, from barrier to barrier.
class BlockCounter {
 public:
  BlockCounter(std::span<const char> shared, const DeviceAddresses& buffers)
      : shared_(shared), buffers_(buffers) {}

  /// `bytes_in_flight` is what the thread's asynchronous copies have yet to deliver.
  void note(const Event& event, size_t thread, int64_t bytes_in_flight);

  /// Once the block has ended.
  Counts finish();

 private:
  /// One execution of one instruction, by however many threads.
  struct Instance {
    int site = 0;
    /// Which 16 bytes of a wider vector.
    int part = 0;
    uint64_t turns = 0;
    bool operator==(const Instance&) const = default;
  };
  struct Hash {
    size_t operator()(const Instance& key) const { return key.turns * 8191 + key.site * 31UL + key.part; }
  };

  struct OpenRequest {
    Path path = {};
    int loop = 0;
    int line = 0;
    WarpAccess access;
  };

  struct Request {
    Path path = {};
    int loop = 0;
    int line = 0;
    /// How many barriers came before it.
    int64_t stretch = 0;
    int conflicts = 0;
    std::vector<Sector> sectors;

    Requests cost() const;
  };

  /// One turn of a loop, with the loops inside it.
  struct Step {
    int64_t barriers = 0;
    /// The block's bytes in flight after each wait.
    std::unordered_map<Instance, int64_t, Hash> waits;
  };

  struct SourceLoop {
    /// Negative for the kernel's body.
    int outer = -1;
    int line = 0;
    /// How often the block met each barrier that stands directly in it, by site.
    std::map<int, int64_t> barriers;
    /// Those with a barrier or a wait, by `Loop::turns`.
    std::map<uint64_t, Step> steps;
  };

  void learn(const Loop& loop);
  void note_barrier(const Event& event);
  void note_access(const Event& event, int lane);
  void close_requests();
  uint64_t on_device(uint64_t address) const;

  int find_main_loop() const;
  bool is_within(int loop, int outer) const;
  Traffic traffic_within(int loop) const;

  std::span<const char> shared_;
  const DeviceAddresses& buffers_;
  std::map<int, SourceLoop> loops_ = {{0, {}}};
  std::vector<Request> requests_;

  // The warp in progress.
  size_t warp_ = 0;
  int64_t stretch_ = 0;
  std::unordered_map<Instance, OpenRequest, Hash> open_;
  /// How many barriers each thread has reached.
  std::vector<int64_t> barriers_reached_;
};

}  // namespace emu
