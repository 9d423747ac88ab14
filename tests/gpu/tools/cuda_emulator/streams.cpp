// The driver stand-in's streams, events, copies and graphs. Work is done as late as the API allows, when
// something waits for it, so that a missing wait shows.
#include <algorithm>
#include <chrono>
#include <cstring>
#include <deque>
#include <optional>
#include <utility>

#include "state.h"

// cuda.h has moved on to a version that older drivers lack.
#undef cuEventElapsedTime
extern "C" CUresult cuEventElapsedTime(float* milliseconds, CUevent start, CUevent stop);

namespace emu {
namespace {

using Clock = std::chrono::steady_clock;

struct Stream {
  /// Does the work that was queued ahead of `position`. After a fault, the rest is dropped.
  void run_up_to(size_t position) {
    while (!queue.empty() && done < position) {
      const std::function<void()> work = std::move(queue.front());
      queue.pop_front();
      ++done;
      try {
        if (!fault) work();
      } catch (const Failure& failure) {
        fault = failure;
      }
    }
  }
  size_t end() const { return done + queue.size(); }
  void report_fault() {
    if (auto failure = std::exchange(fault, std::nullopt)) throw Failure(*failure);
  }

  /// Absent for the legacy stream, which every device has.
  std::optional<int> device;
  /// The emulator makes no graph of it, but fails whatever is queued meanwhile.
  bool is_capturing = false;
  std::deque<std::function<void()>> queue;
  size_t done = 0;
  /// A real one would spoil the context for good. This is reported once, so that later tests can run.
  std::optional<Failure> fault;
};

struct Event {
  bool is_timed = false;
  std::shared_ptr<Stream> stream;
  size_t position = 0;
  std::shared_ptr<std::optional<Clock::time_point>> time;
};

struct Node {
  CUgraphNode handle;
  Launch launch;
};

/// Its nodes form a chain.
using Graph = std::vector<Node>;

struct State {
  std::shared_ptr<Stream> legacy_stream = std::make_shared<Stream>();
  Handles<CUstream, Stream> streams;
  Handles<CUevent, Event> events;
  Handles<CUgraph, Graph> graphs;
  Handles<CUgraphNode, const bool> nodes;
  Handles<CUgraphExec, Graph> executables;
};

State& state() {
  static State& only = *new State;
  return only;
}

thread_local CUstreamCaptureMode capture_mode = CU_STREAM_CAPTURE_MODE_GLOBAL;

const std::shared_ptr<Stream>& stream_of(CUstream stream) {
  current_device();
  const bool is_default = stream == nullptr || stream == CU_STREAM_LEGACY || stream == CU_STREAM_PER_THREAD;
  return is_default ? state().legacy_stream : state().streams[stream];
}

void enqueue(CUstream stream, std::function<void(int device)> work) {
  require(!stream_of(stream)->is_capturing, CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED,
          "operation not permitted when stream is capturing");
  stream_of(stream)->queue.emplace_back(
      [work = std::move(work), device = current_device()] { work(device); });
}

void enqueue(CUstream stream, const Launch& launch) {
  enqueue(stream, [launch](int device) { launch.run(device, memory()); });
}

/// A copy of pageable memory may hold up a real host, so it is logged. It is done late all the same, since
/// a caller may have pinned any memory.
void enqueue_host_copy(CUstream stream, const void* host, size_t bytes,
                       const std::function<void(int)>& copy) {
  const std::weak_ptr<const void> pinned = memory().pinned_at(host, bytes);
  const bool is_pinned = !pinned.expired();
  if (!is_pinned) log("pageable");
  enqueue(stream, [=](int device) {
    require(!is_pinned || !pinned.expired(), CUDA_ERROR_ILLEGAL_ADDRESS,
            "pinned memory was freed before its copy");
    copy(device);
  });
}

Launch to_launch(const CUDA_KERNEL_NODE_PARAMS& p) {
  require(p.extra == nullptr, CUDA_ERROR_NOT_SUPPORTED, "the emulator has no packed arguments");
  return {module_of(p.func),
          {p.gridDimX, p.gridDimY, p.gridDimZ},
          {p.blockDimX, p.blockDimY, p.blockDimZ},
          p.sharedMemBytes,
          p.kernelParams};
}

}  // namespace

void check_no_capture_forbids() {
  const auto is_capturing = [](const auto& entry) { return entry.second->is_capturing; };
  require(capture_mode == CU_STREAM_CAPTURE_MODE_RELAXED ||
              std::ranges::none_of(state().streams.all(), is_capturing),
          CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED, "operation not permitted when stream is capturing");
}

}  // namespace emu

using namespace emu;

CUresult cuStreamCreate(CUstream* stream, unsigned flags) {
  return call(__func__, [&] {
    current_device();
    require(flags == CU_STREAM_NON_BLOCKING, CUDA_ERROR_NOT_SUPPORTED,
            "the emulator has no blocking streams");
    *stream = state().streams.add(std::make_shared<Stream>(Stream{.device = current_device()}));
  });
}

CUresult cuStreamDestroy(CUstream stream) {
  return call(__func__, [&] {
    state().streams[stream]->run_up_to(SIZE_MAX);
    state().streams.remove(stream);
  });
}

CUresult cuStreamSynchronize(CUstream handle) {
  return call(__func__, [&] {
    check_no_capture_forbids();
    Stream& stream = *stream_of(handle);
    stream.run_up_to(SIZE_MAX);
    stream.report_fault();
  });
}

CUresult cuStreamQuery(CUstream stream) {
  return call(__func__,
              [&] { require(stream_of(stream)->queue.empty(), CUDA_ERROR_NOT_READY, "device not ready"); });
}

CUresult cuStreamGetCtx(CUstream stream, CUcontext* context) {
  return call(__func__, [&] { *context = context_of(stream_of(stream)->device.value_or(current_device())); });
}

CUresult cuStreamBeginCapture(CUstream stream, CUstreamCaptureMode /*mode*/) {
  return call(__func__, [&] { state().streams[stream]->is_capturing = true; });
}

CUresult cuStreamEndCapture(CUstream stream, CUgraph* graph) {
  return call(__func__, [&] {
    state().streams[stream]->is_capturing = false;
    *graph = state().graphs.add(std::make_shared<Graph>());
  });
}

CUresult cuThreadExchangeStreamCaptureMode(CUstreamCaptureMode* mode) {
  return call(__func__, [&] { std::swap(*mode, capture_mode); });
}

CUresult cuStreamIsCapturing(CUstream stream, CUstreamCaptureStatus* status) {
  return call(__func__, [&] {
    *status =
        stream_of(stream)->is_capturing ? CU_STREAM_CAPTURE_STATUS_ACTIVE : CU_STREAM_CAPTURE_STATUS_NONE;
  });
}

CUresult cuCtxSynchronize() {
  return call(__func__, [&] {
    stream_of(CU_STREAM_LEGACY)->run_up_to(SIZE_MAX);
    for (const auto& [handle, stream] : state().streams.all()) stream->run_up_to(SIZE_MAX);
  });
}

CUresult cuStreamWaitEvent(CUstream stream, CUevent handle, unsigned flags) {
  return call(__func__, [&] {
    require(flags == CU_EVENT_WAIT_DEFAULT, CUDA_ERROR_INVALID_VALUE, "invalid argument");
    enqueue(stream, [event = *state().events[handle]](int) {
      if (event.stream) event.stream->run_up_to(event.position);
    });
  });
}

CUresult cuEventCreate(CUevent* event, unsigned flags) {
  return call(__func__, [&] {
    current_device();
    *event = state().events.add(
        std::make_shared<Event>(Event{.is_timed = (flags & CU_EVENT_DISABLE_TIMING) == 0}));
  });
}

CUresult cuEventDestroy(CUevent event) {
  return call(__func__, [&] { state().events.remove(event); });
}

CUresult cuEventRecord(CUevent handle, CUstream stream) {
  return call(__func__, [&] {
    Event& event = *state().events[handle];
    event.time = std::make_shared<std::optional<Clock::time_point>>();
    enqueue(stream, [time = event.time](int) { *time = Clock::now(); });
    event.stream = stream_of(stream);
    event.position = event.stream->end();
  });
}

CUresult cuEventQuery(CUevent handle) {
  return call(__func__, [&] {
    check_no_capture_forbids();
    const Event& event = *state().events[handle];
    if (!event.stream) return;
    require(event.stream->done >= event.position, CUDA_ERROR_NOT_READY, "device not ready");
    event.stream->report_fault();
  });
}

/// It leaves a fault to be reported, as a real one would be again: a destructor's wait cannot tell of it.
CUresult cuEventSynchronize(CUevent handle) {
  return call(__func__, [&] {
    check_no_capture_forbids();
    const Event& event = *state().events[handle];
    if (!event.stream) return;
    event.stream->run_up_to(event.position);
    if (const auto& fault = event.stream->fault) throw Failure(*fault);
  });
}

CUresult cuEventElapsedTime(float* milliseconds, CUevent start, CUevent stop) {
  return call(__func__, [&] {
    const auto time_of = [](const Event& event) {
      require(event.is_timed && event.time, CUDA_ERROR_INVALID_HANDLE, "an event holds no time");
      const std::optional<Clock::time_point>& time = *event.time;
      if (!time) throw Failure{CUDA_ERROR_NOT_READY, "device not ready"};
      return *time;
    };
    const auto elapsed = time_of(*state().events[stop]) - time_of(*state().events[start]);
    *milliseconds = std::chrono::duration<float, std::milli>(elapsed).count();
  });
}

CUresult cuMemcpyHtoDAsync(CUdeviceptr to, const void* from, size_t bytes, CUstream stream) {
  return call(__func__, [&] {
    enqueue_host_copy(stream, from, bytes,
                      [=](int device) { std::memcpy(memory().locate(device, to, bytes), from, bytes); });
  });
}

CUresult cuMemcpyDtoHAsync(void* to, CUdeviceptr from, size_t bytes, CUstream stream) {
  return call(__func__, [&] {
    enqueue_host_copy(stream, to, bytes,
                      [=](int device) { std::memcpy(to, memory().locate(device, from, bytes), bytes); });
  });
}

CUresult cuMemcpyDtoDAsync(CUdeviceptr to, CUdeviceptr from, size_t bytes, CUstream stream) {
  return call(__func__, [&] {
    enqueue(stream, [=](int device) {
      std::memcpy(memory().locate(device, to, bytes), memory().locate(device, from, bytes), bytes);
    });
  });
}

CUresult cuLaunchKernel(CUfunction function, unsigned grid_x, unsigned grid_y, unsigned grid_z,
                        unsigned block_x, unsigned block_y, unsigned block_z, unsigned shared_bytes,
                        CUstream stream, void** arguments, void** extra) {
  return call(__func__, [&] {
    enqueue(stream, to_launch({function, grid_x, grid_y, grid_z, block_x, block_y, block_z, shared_bytes,
                               arguments, extra}));
  });
}

CUresult cuGraphCreate(CUgraph* graph, unsigned flags) {
  return call(__func__, [&] {
    require(flags == 0, CUDA_ERROR_INVALID_VALUE, "invalid argument");
    *graph = state().graphs.add(std::make_shared<Graph>());
  });
}

CUresult cuGraphDestroy(CUgraph graph) {
  return call(__func__, [&] {
    for (const Node& node : *state().graphs[graph]) state().nodes.remove(node.handle);
    state().graphs.remove(graph);
  });
}

CUresult cuGraphAddKernelNode(CUgraphNode* node, CUgraph handle, const CUgraphNode* dependencies,
                              size_t count, const CUDA_KERNEL_NODE_PARAMS* parameters) {
  return call(__func__, [&] {
    Graph& graph = *state().graphs[handle];
    require(graph.empty() ? count == 0 : count == 1 && dependencies[0] == graph.back().handle,
            CUDA_ERROR_NOT_SUPPORTED, "the emulator runs only graphs that are chains");
    Launch launch = to_launch(*parameters);
    *node = state().nodes.add(nullptr);
    graph.push_back({*node, std::move(launch)});
  });
}

CUresult cuGraphInstantiate(CUgraphExec* executable, CUgraph graph, unsigned long long flags) {
  return call(__func__, [&] {
    require(flags == 0, CUDA_ERROR_NOT_SUPPORTED, "the emulator knows no flags for graphs");
    *executable = state().executables.add(std::make_shared<Graph>(*state().graphs[graph]));
  });
}

CUresult cuGraphExecDestroy(CUgraphExec executable) {
  return call(__func__, [&] { state().executables.remove(executable); });
}

CUresult cuGraphExecKernelNodeSetParams(CUgraphExec executable, CUgraphNode handle,
                                        const CUDA_KERNEL_NODE_PARAMS* parameters) {
  return call(__func__, [&] {
    Graph& graph = *state().executables[executable];
    const auto node = std::ranges::find(graph, handle, &Node::handle);
    require(node != graph.end() && state().nodes.all().contains(handle), CUDA_ERROR_INVALID_VALUE,
            "the node is not of the graph that was instantiated");
    node->launch = to_launch(*parameters);
  });
}

CUresult cuGraphLaunch(CUgraphExec executable, CUstream stream) {
  return call(__func__, [&] {
    for (const Node& node : *state().executables[executable]) enqueue(stream, node.launch);
  });
}
