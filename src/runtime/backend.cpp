#include "runtime/backend.h"

#include "runtime/cpu/backend.h"
#include "runtime/cuda/code.h"
#include "runtime/opencl/backend.h"
#include "support/error.h"

namespace kiln::runtime {

int64_t Run::offset_of(const Slot& slot) const {
  const int64_t block = slot.kind == Slot::Kind::Weight ? static_cast<int64_t>(program.weights.byte_size())
                                                        : value(program.arena_bytes);
  const int64_t offset = value(slot.offset);
  if (offset < 0 || offset > block) {
    fail("the program is malformed: the offset {} is outside {} bytes", offset, block);
  }
  if (const int64_t bytes = value(slot.bytes); bytes < 0 || bytes > block - offset) {
    fail("the program is malformed: {} bytes at the offset {} do not fit in {}", bytes, offset, block);
  }
  return offset;
}

void Backend::launch_all(const Run& run, std::span<const size_t> positions) {
  for (const size_t position : positions) {
    launch(run, std::get<Launch>(run.program.instructions[position]), position, nullptr);
  }
}

std::unique_ptr<LoadedCode> load_code(const Program& program, int threads) {
  const std::string_view kind = target_kind(program.target);
  if (kind == "cpu") return load_on_cpu(program, threads);
  if (kind == "cuda") return std::make_unique<cuda::Code>(program);
  if (kind == "opencl" || kind == "adreno") return load_on_opencl(program);
  fail("the model was compiled for '{}', which this runtime cannot run", program.target);
}

}  // namespace kiln::runtime
