// The table of GPU passes, and the order in which a GPU runs them among the other loop passes. Each statement
// at the top of a function is a launch. The first list works on the whole function, and the second on each
// launch as a function of its own.
#include "lower/gpu/pipeline.h"

#include "arith/access.h"
#include "lower/gpu/passes.h"
#include "lower/gpu/threads.h"
#include "lower/pipeline.h"
#include "support/containers.h"
#include "support/error.h"

namespace kiln {
namespace {

constexpr auto kPasses = std::to_array<GpuPass>({
    {"share-tuple-parts", share_tuple_parts, "works out once what a tile of tuples has in common"},
    {"lower-thread-reductions", lower_thread_reductions, "combines the threads' partial results as a tree"},
    {"interleave-virtual-threads", interleave_virtual_threads,
     "gives one thread the work of its virtual ones"},
    {"align-threads", align_threads, "gives a launch's loops along one thread axis one variable and extent"},
    {"place-buffers", place_buffers, "puts each buffer in registers, or in shared or global memory"},
    {"copy-asynchronously", copy_asynchronously, "marks the copies that may last until a later barrier"},
    {"insert-barriers", insert_barriers, "makes threads wait for what others write, or have yet to read"},
    {"fuse-threads", fuse_threads, "makes a launch's loops over threads one nest"},
    {"insert-waits", insert_waits, "awaits asynchronous copies, as late as their readers allow"},
    {"flatten-textures", flatten_textures, "gives every texture a height and a width"},
    {"sample-borders", sample_borders, "lets the sampler supply padding that is zero"},
    {"widen-halves", widen_halves, "does in float32 what the device cannot do in float16"},
});

constexpr auto kToLaunches = std::to_array<std::string_view>({
    "expand-intrinsics",
    "share-tuple-parts",
    "lower-thread-reductions",
    "lower-blocks",
    "roll-buffers",
    "skip-unread",
    // A buffer is cut down to what its group uses here, and to what its thread uses below.
    "shrink-buffers",
    "double-buffers",
    "interleave-virtual-threads",
    "align-threads",
    "place-buffers",
    // Only now, since the proofs above are easiest where all blocks still index a buffer alike.
    "simplify",
    "copy-asynchronously",
    "insert-barriers",
    "fuse-threads",
    "insert-waits",
});

constexpr auto kInEachLaunch = std::to_array<std::string_view>({
    "shrink-buffers",
    "flatten-textures",
    "flatten-memory",
    "simplify",
    "hoist-guards",
    "peel-vectors",
    "unroll",
    "simplify",
    "merge-guards",
    "vectorize",
    "compact-registers",
    "sample-borders",
    "emulate-types",
    "widen-halves",
    "share-reads",
    "hoist-invariants",
    "share-subexpressions",
    "narrow-indices",
});

Function run_all(std::span<const std::string_view> names, Function function, const GpuLimits& limits) {
  for (const std::string_view name : names) function = find_any_pass(name).run(function, limits);
  return function;
}

GpuKernel to_kernel(const Stmt& launch, const std::vector<Buffer>& buffers, std::string name) {
  const std::vector<Buffer> written = buffers_written(launch);
  const std::vector<Buffer> read = buffers_read(launch);
  const auto is_output = [&](const Buffer& buffer) { return contains(written, buffer); };
  const auto is_input = [&](const Buffer& buffer) { return contains(read, buffer) && !is_output(buffer); };
  GpuKernel kernel{.inputs = filter(buffers, is_input),
                   .outputs = filter(buffers, is_output),
                   .group = ThreadGroup(launch).extents};
  kernel.function = {std::move(name), kernel.inputs, kernel.outputs, launch};
  for (const Buffer& output : kernel.function.outputs) {
    if (!is_texture(output) || !contains(read, output)) continue;
    fail("'{}' is a texture, which one kernel cannot both read and write\n  hint: call cache_write",
         output.name());
  }
  for (Stmt stmt = launch; is_block_loop(stmt); stmt = Stmt(stmt.as<For>()->body)) {
    kernel.grid[static_cast<size_t>(*stmt.as<For>()->axis)] = stmt.as<For>()->count;
  }
  return kernel;
}

}  // namespace

std::span<const GpuPass> gpu_passes() { return kPasses; }

AnyPass find_any_pass(std::string_view name) {
  if (const auto* pass = std::ranges::find(kPasses, name, &GpuPass::name); pass != kPasses.end()) {
    return {pass->name, pass->run};
  }
  if (contains(map(all_passes(), &Pass::name), name)) {
    const Pass& pass = find_pass(name);
    return {pass.name, [&pass](const Function& function, const GpuLimits&) { return pass.run(function); }};
  }
  fail("there is no pass '{}'; the passes are {}", name,
       fmt::join(concatenated(map(all_passes(), &Pass::name), map(kPasses, &GpuPass::name)), ", "));
}

std::vector<GpuKernel> lower_for_gpu(const Function& function, const GpuLimits& limits) {
  const Function whole = run_all(kToLaunches, function, limits);
  std::vector<Buffer> buffers = whole.parameters();
  std::vector<GpuKernel> kernels;
  for (const Stmt& stmt : statements_of(whole.body)) {
    if (const auto* alloc = stmt.as<Alloc>()) {
      const Buffer& temporary = buffers.emplace_back(alloc->buffer);
      if (temporary->scope == Scope::Global || is_texture(temporary)) continue;
      fail(
          "'{}' is {}, but is written by one kernel and read by another\n  hint: compute it inside the bound "
          "loops of its consumer",
          temporary.name(), to_string(temporary->scope));
    }
    if (stmt.as<Free>() != nullptr) continue;
    const std::string suffix = kernels.empty() ? "" : fmt::format("_{}", kernels.size() + 1);
    GpuKernel& kernel = kernels.emplace_back(to_kernel(stmt, buffers, function.name + suffix));
    kernel.function = run_all(kInEachLaunch, kernel.function, limits);
    if (const auto fault = find_gpu_fault(kernel.function, limits)) {
      fail("this schedule cannot run on the GPU: {}", fault->message());
    }
    kernel.shared = lay_out_shared(kernel.function.body, limits.overlays_shared);
  }
  return kernels;
}

}  // namespace kiln
