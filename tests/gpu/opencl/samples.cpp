// kiln_opencl_samples KERNELS OUT: writes .kiln files over the hand-written kernels in one folder to another.

#include <numeric>

#include "support/mapped_file.h"
#include "tests/runtime/program_writer.h"

namespace kiln::test {
namespace {

namespace fs = std::filesystem;

struct GpuAssembler : ProgramWriter {
  explicit GpuAssembler(const fs::path& source) : ProgramWriter("opencl", map_file(source)) {}

  SlotId place(Slot::Kind kind, int64_t offset, SizeId bytes) {
    return push(program.slots, {.kind = kind, .offset = constant(offset), .bytes = bytes});
  }
  SlotId image(const Image& image) {
    return push(program.slots, {Slot::Kind::Image, push(program.images, image)});
  }

  /// One thread for each of `threads` on the first axis, and one group on the others.
  void launch_over(SizeId threads, std::array<uint32_t, 3> group, const std::string& kernel,
                   const std::vector<SlotId>& buffers, const std::vector<SizeId>& dims = {}) {
    const SizeId padded = apply(Size::Kind::Add, threads, constant(group[0] - 1));
    launch(kernel, buffers, dims).grid = {apply(Size::Kind::Div, padded, constant(group[0])), one, one};
    program.kernels.back().group = group;
  }
  void launch_once(const std::string& kernel, const std::vector<SlotId>& buffers,
                   const std::vector<SizeId>& dims = {}) {
    launch_over(one, {1, 1, 1}, kernel, buffers, dims);
  }
  void add(SizeId count, SlotId a, SlotId b, SlotId sum) {
    launch_over(count, {8, 1, 1}, "add", {a, b, sum}, {count});
  }

  /// 0, 1, 2 and so on.
  void count_in_weights(int64_t count) {
    const Array weights(DType::F32, {count});
    std::iota(weights.values<float>().begin(), weights.values<float>().end(), 0.0F);
    program.weights = Array::view(DType::U8, {4 * count}, weights.data(), std::make_shared<Array>(weights));
  }

  const SizeId one = constant(1);
};

/// y = 2x + (0, 1, ...) + (128, 129, ...) over [n], through two places in the arena.
Program sums(GpuAssembler as) {
  const SizeId n = as.dim("n", 0, 128);
  const SizeId bytes = as.times(n, 4);
  const SlotId x = as.input("x", {n});
  const SlotId first = as.place(Slot::Kind::Arena, 0, bytes);
  const SlotId second = as.place(Slot::Kind::Arena, 512, bytes);
  as.program.arena_bytes = as.apply(Size::Kind::Add, as.constant(512), bytes);
  as.count_in_weights(256);
  as.add(n, x, x, first);
  as.add(n, first, as.place(Slot::Kind::Weight, 0, as.constant(512)), second);
  as.add(n, second, as.place(Slot::Kind::Weight, 512, as.constant(512)), as.output("y", {n}));
  return as.program;
}

Program mirror(GpuAssembler as) {
  const SizeId n = as.constant(16);
  as.launch_over(n, {8, 1, 1}, "mirror", {as.input("x", {n}), as.output("y", {n})});
  as.program.kernels.back().shared_bytes = 4096;
  return as.program;
}

/// Reads and writes one element too many.
Program overrun(GpuAssembler as) {
  const SizeId n = as.constant(4);
  const SlotId x = as.input("x", {n});
  as.add(as.constant(5), x, x, as.output("y", {n}));
  return as.program;
}

/// Twice the positive elements of x.
Program positives(GpuAssembler as) {
  const SizeId n = as.dim("n", 0, 99);
  const SizeId count = as.dim("count", 0, 9);
  const SlotId x = as.input("x", {n});
  const SlotId y = as.output("y", {count});
  as.program.arena_bytes = as.constant(8);
  const SlotId counted = as.place(Slot::Kind::Arena, 0, as.program.arena_bytes);
  const SlotId kept = as.slot(Slot::Kind::Allocated);
  as.launch_once("count_positive", {x, counted}, {n});
  as.emit(ReadSize{counted, as.index_of(count)});
  as.emit(Allocate{kept, as.times(count, 4)});
  as.launch_once("keep_positive", {x, kept}, {n});
  as.emit(Allocate{y, as.times(count, 4)});
  as.add(count, kept, kept, y);
  return as.program;
}

/// y[i] = i * i, one launch at a time.
Program squares(GpuAssembler as) {
  const SizeId n = as.dim("n", 0, 99);
  const SizeId i = as.dim("i", 0, 99);
  as.input("x", {n});
  as.emit(Loop{as.apply(Size::Kind::Less, i, n), as.index_of(i), 1});
  as.launch_once("put_square", {as.output("y", {n})}, {i});
  return as.program;
}

/// y[r, c, k] = x[r, c + 1, k] * (4r + k), with zero beyond the last column.
Program shift(GpuAssembler as, DType stored, int64_t least_width, int64_t most_width) {
  const SizeId width = as.dim("width", least_width, most_width);
  const SizeId two = as.constant(2);
  const std::vector<SizeId> shape = {two, width, as.constant(4)};
  as.program.target = "adreno";
  as.count_in_weights(8);
  const SlotId texels = as.image({stored, width, two});
  const SlotId scales = as.image({DType::F32, as.one, two, true});
  as.launch_over(width, {1, 2, 1}, "to_image", {as.input("x", shape), texels}, {width});
  as.launch_over(width, {1, 2, 1}, "shift", {texels, scales, as.output("y", shape)}, {width});
  return as.program;
}

Program half_operations(GpuAssembler as) {
  const SizeId n = as.constant(16);
  as.program.features = {"cl_khr_fp16"};
  const SlotId x = as.input("x", {n}, DType::F16);
  const SlotId texels = as.image({DType::F16, as.constant(4), as.one});
  as.launch_once("to_image", {x, texels});
  as.launch_once("operations", {x, texels, as.output("y", {as.constant(8), n}, DType::F16)});
  return as.program;
}

void write_samples(const fs::path& kernels, const fs::path& out) {
  const GpuAssembler blank(kernels / "kernels.cl");
  const auto save = [&](const std::string& name, const Program& program) {
    Model(program, 1).save(out / (name + ".kiln"));
  };
  save("sums", sums(blank));
  save("mirror", mirror(blank));
  save("overrun", overrun(blank));
  save("positives", positives(blank));
  save("squares", squares(blank));
  save("shift", shift(blank, DType::F32, 0, 99));
  save("shift_half", shift(blank, DType::F16, 5, 5));
  save("half", half_operations(GpuAssembler(kernels / "half_kernels.cl")));
}

}  // namespace
}  // namespace kiln::test

int main(int argc, char** argv) {
  if (argc != 3) return 2;
  kiln::test::write_samples(argv[1], argv[2]);
}
