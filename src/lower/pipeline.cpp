// The table of loop passes, and the order in which a CPU runs them. The property tests draw from the whole
// table, and fail if a pass never fires.
#include "lower/pipeline.h"

#include <array>

#include "lower/passes.h"
#include "support/containers.h"
#include "support/error.h"

namespace kiln {
namespace {

constexpr auto kPasses = std::to_array<Pass>({
    {"expand-intrinsics", expand_intrinsics, "puts each intrinsic's implementation in place of its calls"},
    {"lower-blocks", lower_blocks, "turns blocks, inits and reduction steps into conditions and stores"},
    {"roll-buffers", roll_buffers, "keeps the overlap of a rolling buffer instead of computing it again"},
    {"skip-unread", skip_unread, "computes a buffer only if the data says that it will be read"},
    {"skip-iterations", skip_iterations,
     "runs an iteration only if the data says that its results will be read"},
    {"simplify", simplify_statements, "simplifies indices and conditions, and drops what does nothing"},
    {"eliminate-invariant-loops", eliminate_invariant_loops, "runs once a loop whose iterations do the same"},
    {"shrink-buffers", shrink_buffers, "cuts each buffer down to the part that is used while it lives"},
    {"double-buffers", double_buffers, "fills a double or pipelined buffer ahead of its use"},
    {"flatten-buffers", flatten_buffers, "gives every buffer one dimension"},
    {"flatten-memory", flatten_memory, "does so for every buffer but the textures"},
    {"reuse-buffers", reuse_buffers, "gives a flat buffer the memory of one that is no longer used"},
    {"hoist-guards", hoist_guards, "moves conditions out of the loops that they do not depend on"},
    {"merge-guards", merge_guards, "joins adjacent statements that test the same condition"},
    {"sink-lanes", sink_lanes, "turns a very wide vector into loops over vectors, inside its own loops"},
    {"name-digits", name_digits, "names the quotients and remainders of the counters of open loops"},
    {"split-borders", split_borders,
     "gives a loop's interior a body with no guard, and its borders their own"},
    {"fill-tiles", fill_tiles, "lets the idle rows of a last register tile repeat its last real one"},
    {"clip-loops", clip_loops, "turns conditions on a loop's variable into the bounds of loops"},
    {"unroll", unroll_loops, "copies the bodies of unrolled loops"},
    {"peel-vectors", peel_vectors, "runs a guarded vector loop whole where it can, and elsewhere by lanes"},
    {"form-dots", form_dots, "turns a few steps of narrow products in each lane into one dot"},
    {"vectorize", vectorize_loops, "turns vector loops into vector operations, masked where guarded"},
    {"compact-registers", compact_registers,
     "drops the elements of a local buffer that no constant index names"},
    {"emulate-types", emulate_types,
     "keeps bfloat16 and the smaller types as bits, and computes in wider ones"},
    {"lower-math", lower_math, "turns exp, log, sin, cos, tanh, erf, sigmoid and quantising into arithmetic"},
    {"narrow-indices", narrow_indices, "computes indices in 32 bits where they are proved to fit"},
    {"narrow-vector-indices", narrow_vector_indices, "does so only for vectors, which is where a CPU gains"},
    {"share-reads", share_reads, "reads once what several statements read of the inputs"},
    {"share-subexpressions", share_subexpressions, "names what is computed twice"},
    {"hoist-invariants", hoist_invariants, "moves arithmetic out of the loops that it does not depend on"},
});

constexpr auto kCpuPipeline = std::to_array<std::string_view>({
    // From blocks to plain loops.
    "expand-intrinsics",
    "lower-blocks",
    "roll-buffers",
    "skip-unread",
    "skip-iterations",
    "simplify",
    "hoist-guards",
    "eliminate-invariant-loops",
    // Memory. Flat addresses come before vectors, since flattening shows what is contiguous.
    "shrink-buffers",
    "double-buffers",
    "flatten-buffers",
    // A tile that runs across fused dimensions is a box only now.
    "shrink-buffers",
    "reuse-buffers",
    "simplify",
    // No condition may stay in a hot loop.
    "hoist-guards",
    "sink-lanes",
    "name-digits",
    "fill-tiles",
    "split-borders",
    "hoist-guards",
    "clip-loops",
    "unroll",
    "simplify",
    "clip-loops",
    "merge-guards",
    "form-dots",
    "vectorize",
    // Arithmetic.
    "narrow-vector-indices",
    "emulate-types",
    "lower-math",
    "hoist-invariants",
    "share-subexpressions",
});

}  // namespace

std::span<const Pass> all_passes() { return kPasses; }
std::span<const std::string_view> cpu_pipeline() { return kCpuPipeline; }

const Pass& find_pass(std::string_view name) {
  for (const Pass& pass : kPasses) {
    if (pass.name == name) return pass;
  }
  fail("there is no pass '{}'; the passes are {}", name, fmt::join(map(kPasses, &Pass::name), ", "));
}

Function lower_for_cpu(const Function& function) {
  Function lowered = function;
  for (const std::string_view name : cpu_pipeline()) lowered = find_pass(name).run(lowered);
  return lowered;
}

}  // namespace kiln
