// The CUDA backend, on programs written by hand and run by the emulator.
#include <dlfcn.h>

#include <numeric>
#include <thread>

#include "runtime/cuda/context.h"
#include "support/bytes.h"
#include "targets/cuda/nvrtc.h"
#include "tests/runtime/program_writer.h"
#include "tests/support/helpers.h"

namespace kiln::test {
namespace {

using runtime::cuda::driver;
using testing::ElementsAre;

constexpr std::string_view kAdd = R"(
extern "C" __global__ void __launch_bounds__(32) add(const float* a, const float* b, float* sum, long long n) {
  const long long i = blockIdx.x * 32 + threadIdx.x;
  if (i < n) sum[i] = a[i] + b[i];
})";

constexpr std::string_view kCount = R"(
extern "C" __global__ void __launch_bounds__(32) count(const float* x, long long* positive, long long n) {
  if (threadIdx.x != 0) return;
  *positive = 0;
  for (long long i = 0; i < n; ++i) *positive += x[i] > 0;
})";

struct CudaWriter : ProgramWriter {
  explicit CudaWriter(const std::string& arch = "sm_90") : ProgramWriter("cuda:arch=" + arch, {}) {
    program.features = {arch};
  }

  /// A thread for each of `n` elements.
  Launch& map(const std::string& kernel, const std::vector<SlotId>& buffers, SizeId n) {
    Launch& call = launch(kernel, buffers, {n});
    call.grid = {apply(Size::Kind::Div, apply(Size::Kind::Add, n, constant(31)), constant(32)), constant(1),
                 constant(1)};
    const auto binary =
        kiln::cuda::compile_with_nvrtc(std::string(kernel == "add" ? kAdd : kCount), program.features[0]);
    program.kernels.back().group = {32, 1, 1};
    program.kernels.back().cubin = add_code(binary.cubin);
    program.kernels.back().source = add_code(binary.ptx + '\0');
    return call;
  }

  CodeRange add_code(const std::string& bytes) {
    const auto code = std::make_shared<std::string>(std::string(text_of(bytes_of(program.code))) + bytes);
    program.code = Array::view(DType::U8, {std::ssize(*code)}, code->data(), code);
    return {code->size() - bytes.size(), bytes.size()};
  }
};

/// y = (x + x) + x over [n], through the arena.
CudaWriter triple(const std::string& arch = "sm_90") {
  CudaWriter w(arch);
  const SizeId n = w.dim("n", 0, int64_t{1} << 40);
  const SlotId x = w.input("x", {n});
  const SlotId twice = w.slot(Slot::Kind::Arena);
  w.program.arena_bytes = w.times(n, 4);
  w.map("add", {x, x, twice}, n);
  w.map("add", {twice, x, w.output("y", {n})}, n);
  return w;
}

Array ramp(int64_t size, float first = 1) {
  Array array(DType::F32, {size});
  std::iota(array.values<float>().begin(), array.values<float>().end(), first);
  return array;
}

std::vector<float> values_of(const Array& array) {
  std::vector<float> values(array.size());
  if (!array.cuda_device()) return {array.values<float>().begin(), array.values<float>().end()};
  const runtime::cuda::ContextScope scope(runtime::cuda::primary_context(0));
  driver().copy_to_host(values.data(), reinterpret_cast<uintptr_t>(array.data()), array.byte_size(), nullptr);
  driver().stream_synchronize(nullptr);
  return values;
}

void expect_tripled(const Model& model, int64_t size, float first = 1) {
  std::vector<float> expected = values_of(ramp(size, first));
  for (float& value : expected) value *= 3;
  EXPECT_EQ(values_of(model.run({{"x", ramp(size, first)}})[0]), expected);
}

class CudaRuntime : public FolderTest {
 protected:
  static void SetUpTestSuite() {
    const auto root = std::filesystem::path(__FILE__).parent_path() / "../../..";
    const auto run = root / "tests/gpu/tools/cuda_emulator/run";
    ASSERT_EQ(std::system(fmt::format("'{}' true", run.string()).c_str()), 0);
    ASSERT_NE(dlopen((root / "build/cuda_emulator/libcuda.so.1").c_str(), RTLD_NOW), nullptr);
    setenv("KILN_NVRTC_LIBRARY", (root / "build/cuda_emulator/nvrtc.so").c_str(), 1);
  }

  CudaRuntime() { set("KILN_EMU_CALLS", folder / "calls"); }
  ~CudaRuntime() override {
    for (const char* name : variables_) unsetenv(name);
  }

  void set(const char* name, const std::string& value) {
    variables_.push_back(name);
    setenv(name, value.c_str(), 1);
  }

  /// How often each of the driver's functions was called since this last was.
  std::map<std::string, int> take_calls() const {
    std::map<std::string, int> counts;
    std::istringstream lines(get("calls"));
    for (std::string line; std::getline(lines, line);) ++counts[line];
    put("calls", "");
    return counts;
  }

 private:
  std::vector<const char*> variables_;
};

TEST_F(CudaRuntime, ShapesThatReturnAreReplayedAsOneGraph) {
  const Model model = triple().model();
  expect_tripled(model, 77);
  EXPECT_EQ(take_calls()["cuLaunchKernel"], 2);
  expect_tripled(model, 77, 5);
  EXPECT_EQ(take_calls()["cuGraphInstantiateWithFlags"], 1);
  expect_tripled(model, 77, -9);
  const std::map<std::string, int> warm = {{"cuCtxPushCurrent_v2", 1},
                                           {"cuMemcpyHtoDAsync_v2", 1},
                                           {"cuGraphLaunch", 1},
                                           {"cuMemcpyDtoHAsync_v2", 1},
                                           {"cuStreamSynchronize", 1},
                                           {"cuCtxPopCurrent_v2", 1},
                                           {"cuThreadExchangeStreamCaptureMode", 2}};
  EXPECT_EQ(take_calls(), warm);
}

TEST_F(CudaRuntime, GraphsFollowMemoryThatHasGrown) {
  const Model model = triple().model();
  for (const int64_t size : {3, 3, 0, 0, 500, 3, 500, 0, 1000, 500}) expect_tripled(model, size);
  EXPECT_EQ(take_calls()["cuGraphInstantiateWithFlags"], 2);
}

TEST_F(CudaRuntime, AGraphHoldsTheBranchesThatItsShapesTake) {
  CudaWriter w = triple();
  // Above a size of 4, a third launch writes 4 x instead.
  const Launch last = std::get<Launch>(w.program.instructions.back());
  const SizeId n = last.dims[0];
  const SlotId twice = last.buffers[0];
  w.emit(Branch{w.apply(Size::Kind::Less, w.constant(4), n), 1});
  w.map("add", {twice, twice, last.buffers[2]}, n);

  const Model model = w.model();
  for (int run = 0; run < 3; ++run) {
    expect_tripled(model, 4);
    EXPECT_THAT(values_of(model.run({{"x", ramp(5)}})[0]), ElementsAre(4, 8, 12, 16, 20));
  }
  auto calls = take_calls();
  EXPECT_EQ(calls["cuLaunchKernel"], 2 + 3);
  EXPECT_EQ(calls["cuGraphLaunch"], 4);
}

TEST_F(CudaRuntime, TheCacheOfGraphsIsBounded) {
  const Model model = triple().model();
  for (int64_t run = 2; run < 102; ++run) expect_tripled(model, run / 2);
  auto calls = take_calls();
  EXPECT_EQ(calls["cuGraphInstantiateWithFlags"], 50);
  EXPECT_EQ(calls["cuGraphExecDestroy"], 50 - 32);
}

TEST_F(CudaRuntime, ALateCheckFailsEveryTime) {
  CudaWriter w = triple();
  w.emit(Check{0, "never"});
  const Model model = w.model();
  for (int run = 0; run < 3; ++run) EXPECT_THAT([&] { model.run({{"x", ramp(4)}}); }, FailsWith("never"));
}

TEST_F(CudaRuntime, DataIsCheckedAfterAReplay) {
  CudaWriter w;
  const SizeId n = w.dim("n", 1, 100);
  const SizeId found = w.dim("found", 0, 100);
  const SlotId x = w.input("x", {n});
  const SlotId count = w.slot(Slot::Kind::Arena);
  w.program.arena_bytes = w.constant(8);
  w.map("count", {x, count}, n);
  w.emit(ReadSize{count, w.index_of(found)});
  w.emit(Check{found, "there are ", {{found, " of "}, {n, ""}}});

  const Model model = w.model();
  for (int run = 0; run < 3; ++run) model.run({{"x", ramp(4)}});
  EXPECT_THAT([&] { model.run({{"x", ramp(4, -9)}}); }, FailsWith("there are 0 of 4"));
  model.run({{"x", ramp(4)}});
  EXPECT_EQ(take_calls()["cuGraphLaunch"], 4);
}

TEST_F(CudaRuntime, SizesAreReadFromTheDevice) {
  CudaWriter w;
  const SizeId n = w.dim("n", 1, 100);
  const SizeId found = w.dim("found", 0, 100);
  const SlotId x = w.input("x", {n});
  const SlotId count = w.slot(Slot::Kind::Arena);
  const SlotId twice = w.slot(Slot::Kind::Allocated);
  const SlotId y = w.output("y", {found});
  const Array weights = ramp(100, 100);
  w.program.weights = Array::view(DType::U8, {400}, weights.data());
  w.program.arena_bytes = w.constant(8);
  w.map("count", {x, count}, n);
  w.emit(ReadSize{count, w.index_of(found)});
  w.emit(Allocate{twice, w.times(found, 4)});
  w.emit(Allocate{y, w.times(found, 4)});
  w.map("add", {x, x, twice}, found);
  w.map("add", {twice, w.slot(Slot::Kind::Weight), y}, found);

  const Model model = w.model();
  EXPECT_THAT(values_of(model.run({{"x", ramp(4, -1)}})[0]), ElementsAre(98, 101));
  EXPECT_THAT(values_of(model.run({{"x", ramp(4, -9)}})[0]), ElementsAre());
  EXPECT_THAT(values_of(model.run({{"x", ramp(4, 0)}})[0]), ElementsAre(100, 103, 106));
  EXPECT_EQ(take_calls()["cuGraphLaunch"], 0);
  for (const LaunchCost& cost : model.profile({{"x", ramp(4)}})) EXPECT_GT(cost.seconds, 0);
}

TEST_F(CudaRuntime, DeviceInputsGiveOutputsThatNoLaterRunChanges) {
  const Model model = triple().model();
  CUctx_st* const context = runtime::cuda::primary_context(0);
  const runtime::cuda::ContextScope scope(context);
  const runtime::cuda::Memory memory(context, 64, "the test");
  const Array host = ramp(16);
  // The copy is still queued when the first run begins.
  driver().copy_to_device(memory.address(), host.data(), 64, runtime::cuda::legacy_stream());
  const auto from = [&](int first, int device = 0) -> Feeds {
    return {
        {"x", Array::cuda_view(device, DType::F32, {2}, static_cast<const float*>(memory.data()) + first)}};
  };

  std::vector<Array> kept;
  for (const int first : {0, 4, 1, 8}) kept.push_back(model.run(from(first))[0]);
  for (int run = 0; run < 3; ++run) model.run(from(12));
  take_calls();
  EXPECT_THAT(values_of(model.run(from(12))[0]), ElementsAre(39, 42));
  EXPECT_EQ(take_calls()["cuMemAlloc_v2"], 0);
  EXPECT_EQ(kept[0].cuda_device(), 0);
  EXPECT_THAT(values_of(kept[0]), ElementsAre(3, 6));
  EXPECT_THAT(values_of(kept[1]), ElementsAre(15, 18));
  EXPECT_THAT(values_of(kept[2]), ElementsAre(6, 9));
  EXPECT_THAT(values_of(kept[3]), ElementsAre(27, 30));
  EXPECT_THAT([&] { model.run(from(0, 1)); },
              FailsWith("input 'x' is on CUDA device 1, but the model is on"));
  expect_tripled(model, 2);
}

TEST_F(CudaRuntime, QueuedRunsFeedOneAnotherAcrossStreams) {
  CUctx_st* const context = runtime::cuda::primary_context(0);
  const runtime::cuda::ContextScope scope(context);
  const auto first = runtime::cuda::create_stream(context);
  const auto second = runtime::cuda::create_stream(context);
  const Model model = triple().model();
  const Model other = triple().model();

  const Array tripled = model.enqueue({{"x", ramp(2)}}, first.get())[0];
  const Array ninefold = other.enqueue({{"x", tripled}}, second.get())[0];
  use_on_stream(ninefold, nullptr);
  EXPECT_THAT(values_of(ninefold), ElementsAre(9, 18));
}

TEST_F(CudaRuntime, TheFaultOfAQueuedRunIsReportedByTheNext) {
  CudaWriter w = triple();
  std::get<Launch>(w.program.instructions[1]).dims = {w.constant(32)};
  const Model model = w.model();
  model.enqueue({{"x", ramp(4)}}, nullptr);
  EXPECT_THAT([&] { model.run({{"x", ramp(32)}}); }, FailsWith("outside every allocation, in kernel 'add'"));
  // The first of these waited for that run, to stage its input. The second only finds that it has ended.
  EXPECT_THAT([&] { model.run({{"x", ramp(32)}}); }, FailsWith("an earlier run on a CUDA stream"));
}

TEST_F(CudaRuntime, EachArchitectureNeedsItsCubin) {
  CudaWriter w = triple("sm_80");
  w.program.features = {"sm_80", "sm_90"};
  EXPECT_THAT([&] { w.model().prepare(); }, FailsWith("kernel 'add' has 1 cubins for 2 architectures"));
  w.program.features = {"sm_90", "sm_80"};
  EXPECT_THAT([&] { w.model().prepare(); }, FailsWith("from the oldest to the newest"));
  w.program.kernels[0].later_cubins = {{w.program.code.byte_size(), 1}};
  EXPECT_THAT([&] { w.model(); }, FailsWith("kernel 'add' lies outside the code"));
}

TEST_F(CudaRuntime, ThreadsRunOneModelAtOnce) {
  const Model model = triple().model();
  std::vector<std::jthread> threads(3);
  for (int i = 0; std::jthread & thread : threads) {
    thread = std::jthread([&model, first = static_cast<float>(++i)] {
      for (int run = 0; run < 20; ++run) expect_tripled(model, 40 + run % 2, first);
    });
  }
}

TEST_F(CudaRuntime, TheCubinServesItsGenerationAndPtxLaterOnes) {
  const CudaWriter w = triple("sm_86");
  for (const auto& [chip, form] :
       {std::pair{"sm_86", "cubin sm_86"}, {"sm_89", "cubin sm_86"}, {"sm_120", "ptx sm_86"}}) {
    set("KILN_EMU_ARCH", chip);
    expect_tripled(w.model(), 5);
    EXPECT_EQ(take_calls()[form], 2) << chip;
  }
  set("KILN_EMU_ARCH", "sm_80,sm_90");
  EXPECT_THAT([&] { w.model().prepare(); },
              FailsWith("compiled for 'cuda:arch=sm_86', and the Emulated sm_80 is an older chip"));
  set("KILN_DEVICE", "1");
  expect_tripled(w.model(), 5);
}

TEST_F(CudaRuntime, TooLittleMemoryFailsOnlyThatRun) {
  const Model model = triple().model();
  set("KILN_EMU_MEMORY", "1000000");
  EXPECT_THAT([&] { model.run({{"x", ramp(500'000)}}); },
              FailsWith("too little memory for the intermediate tensors: 2.0 MB are needed, and 1.0 of 1.0"));
  expect_tripled(model, 100);
}

TEST_F(CudaRuntime, TooLargeAGridIsRefused) {
  CudaWriter w = triple();
  std::get<Launch>(w.program.instructions[0]).grid[1] = w.constant(65536);
  EXPECT_THAT([&] { w.model().run({{"x", ramp(1)}}); }, FailsWith("would need 65536 blocks along y"));
}

TEST_F(CudaRuntime, EveryFailureOfTheDriverIsReportedAndLeaksNothing) {
  const CudaWriter w = triple();
  const auto use = [&] {
    const Model model = w.model();
    for (const int64_t size : {3, 3, 90, 3}) expect_tripled(model, size);
    model.profile({{"x", ramp(3)}});
  };
  runtime::cuda::primary_context(0);
  take_calls();
  use();
  auto calls = take_calls();
  for (const auto& [make, release] : {std::pair{"cuMemAlloc_v2", "cuMemFree_v2"},
                                      {"cuMemHostAlloc", "cuMemFreeHost"},
                                      {"cuModuleLoadData", "cuModuleUnload"},
                                      {"cuStreamCreate", "cuStreamDestroy_v2"},
                                      {"cuEventCreate", "cuEventDestroy_v2"},
                                      {"cuGraphCreate", "cuGraphDestroy"},
                                      {"cuGraphInstantiateWithFlags", "cuGraphExecDestroy"},
                                      {"cuCtxPushCurrent_v2", "cuCtxPopCurrent_v2"}}) {
    EXPECT_EQ(calls[make], calls[release]) << make;
    calls.erase(release);
  }
  // Two are no calls, and the last would leave the emulator's late copies to run on freed arrays.
  for (const char* name : {"cubin sm_90", "pageable", "cuStreamSynchronize"}) calls.erase(name);
  EXPECT_GE(calls.size(), 20);
  for (const auto& [name, count] : calls) {
    set("KILN_EMU_FAIL", name);
    EXPECT_THAT(use, FailsWith("the CUDA driver failed in " + name));
  }
}

TEST_F(CudaRuntime, AKernelsFaultIsReported) {
  CudaWriter w = triple();
  std::get<Launch>(w.program.instructions[1]).dims = {w.constant(32)};
  EXPECT_THAT([&] { w.model().run({{"x", ramp(4)}}); },
              FailsWith("outside every allocation, in kernel 'add'"));
}

}  // namespace
}  // namespace kiln::test
