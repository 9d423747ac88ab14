// How CUDA C spells what the shared C printer asks for. CUDA has no arithmetic on vectors, so those are
// structs that are loaded and stored whole, and computed lane by lane.
#include "targets/cuda/dialect.h"

#include "ir/traverse.h"
#include "runtime/program.h"
#include "support/containers.h"
#include "support/error.h"
#include "targets/cuda/prelude.h"

namespace kiln::cuda {
namespace {

using gpu::Place;

constexpr auto kTypes = std::to_array<std::string_view>(
    {"bool", "signed char", "short", "int", "long long", "unsigned char", "unsigned short", "unsigned",
     "unsigned long long", "half_bits", "float", "double"});

class CudaDialect : public gpu::Dialect {
 public:
  CudaDialect(const TargetInfo& target, int64_t shared_bytes)
      : target_(target), shared_bytes_(shared_bytes) {}

  std::string type(Type type) override {
    if (type.element == DType::F16) need(kHalfType);
    if (type.lanes > 1) need(kVectorType);
    const std::string_view scalar = kTypes[static_cast<size_t>(type.element)];
    return type.lanes == 1 ? std::string(scalar) : fmt::format("vec<{}, {}>", scalar, type.lanes);
  }
  std::string vector(Type of, const std::vector<std::string>& lanes) override {
    return fmt::format("{}{{{{{}}}}}", type(of), fmt::join(lanes, ", "));
  }
  std::string splat(Type of, const std::string& value) override {
    return vector(of, std::vector<std::string>(of.lanes, value));
  }
  std::string lane(const std::string& vector, int lane) override {
    return fmt::format("{}.s[{}]", vector, lane);
  }
  bool has_vector_arithmetic() const override { return false; }
  std::string long_suffix() const override { return "LL"; }
  std::string half_constant(const std::string&, uint16_t bits) override {
    return fmt::format("({}){:#06x}", type({DType::F16}), bits);
  }
  std::string special_float(bool is_nan) override {
    return define("float", is_nan ? "not_a_number" : "infinity", "",
                  is_nan ? "__int_as_float(0x7fc00000)" : "__int_as_float(0x7f800000)") +
           "()";
  }
  std::string math(std::string_view name, DType dtype) const override {
    return fmt::format("{}{}", name, dtype == DType::F32 ? "f" : "");
  }

  std::string convert(Type to, DType from, const std::string& value, bool) override {
    if (from != DType::F16 && to.element != DType::F16) return fmt::format("({}){}", type(to), value);
    need(kHalfType);
    return fmt::format("{}({})", from == DType::F16 ? "kiln_half_to_float" : "kiln_float_to_half", value);
  }

  std::string bitcast(DType to, DType from, const std::string& value) override {
    if (from == DType::F32) return fmt::format("(({})__float_as_int({}))", type({to}), value);
    if (from == DType::F64) return fmt::format("(({})__double_as_longlong({}))", type({to}), value);
    if (to == DType::F32) return fmt::format("__int_as_float({})", value);
    return to == DType::F64 ? fmt::format("__longlong_as_double({})", value)
                            : fmt::format("(({}){})", type({to}), value);
  }

  bool has_unaligned_vectors() const override { return false; }
  std::string load(const Place& place) override { return element(place, "const "); }
  std::string store(const Place& place, const std::string& value) override {
    return fmt::format("{} = {}", element(place, ""), value);
  }

  std::string copy_async(const Place& to, const Place& from, const std::string& is_inside) override {
    need(kAsyncCopies);
    // Even a copy of no bytes must be given an address that exists.
    const std::string offset =
        is_inside == "true" ? from.index : fmt::format("({} ? {} : 0)", is_inside, from.index);
    return fmt::format("kiln_copy_async({} + {}, {} + {}, {})", to.name, to.index, from.name, offset,
                       is_inside);
  }

  std::string collective(Op op, Type of, const std::vector<std::string>& operands) override {
    if (op == Op::Shuffle) {
      if (size_of(of.element) >= 4) {
        return fmt::format("__shfl_sync(0xffffffff, {})", fmt::join(operands, ", "));
      }
      return fmt::format("({})__shfl_sync(0xffffffff, (int)({}), {})", type(of), operands[0], operands[1]);
    }
    need(kHalfType);
    need(kVectorType);
    if (op != Op::Mma) {
      need(kMatrixLoads);
      return fmt::format("kiln_{}({})", traits(op).name, operands[0]);
    }
    // Lowering leaves bfloat16 as its bits.
    const DType left = of.element == DType::U16 ? DType::BF16 : of.element;
    const auto dot = std::ranges::find(target_.dot_instructions, left, &DotInstruction::left);
    if (dot == target_.dot_instructions.end()) {
      fail("this target has no 'mma' of {}; it needs sm_80 or later", to_string(left));
    }
    need(left == DType::F16    ? kHalfProduct
         : left == DType::BF16 ? kBfloatProduct
         : left == DType::U8   ? kUnsignedProduct
                               : kSignedProduct);
    return fmt::format("kiln_{}({})", dot->name, fmt::join(operands, ", "));
  }

  std::string parameter(const Buffer& buffer, const std::string& name, bool is_written) override {
    return fmt::format("{}{}* __restrict__ {}", is_written ? "" : "const ", stored(buffer.dtype()), name);
  }
  std::string head(const GpuKernel& kernel) const override {
    // Unless it is told that one group may fill a unit, the assembler spills to make room for another.
    return fmt::format("extern \"C\" __global__ void __launch_bounds__({}, 1) {}",
                       kernel.group[0] * kernel.group[1] * kernel.group[2], kernel.function.name);
  }
  std::vector<std::string> declare(const std::vector<gpu::SharedArray>& arrays) override {
    if (arrays.empty()) return {};
    // More than a kernel may declare is a block that its launch asks for.
    std::vector<std::string> lines = {
        shared_bytes_ > runtime::kMostStaticSharedBytes
            ? fmt::format("extern __shared__ __align__(16) char kiln_shared[];  // {} bytes", shared_bytes_)
            : fmt::format("__shared__ __align__(16) char kiln_shared[{}];", shared_bytes_)};
    for (const auto& [dtype, name, size, offset] : arrays) {
      lines.push_back(fmt::format("{0} (&{1})[{2}] = *({0} (*)[{2}])(kiln_shared + {3});", stored(dtype),
                                  name, size, offset));
    }
    return lines;
  }
  std::string index_along(ThreadAxis axis) const override { return std::string(to_string(axis)); }

  std::string barrier(const Function&) override { return "__syncthreads()"; }

  std::string await_copies(int64_t lag) override {
    need(kAsyncCopies);
    return fmt::format("kiln_await_copies(lag<{}>())", lag);
  }

 private:
  std::string_view function_qualifier() const override { return "__device__ inline"; }

  /// A caller's boolean may be any byte, and the compiler would take a bool for 0 or 1.
  std::string stored(DType dtype) { return type({dtype == DType::Bool ? DType::U8 : dtype}); }

  std::string element(const Place& place, std::string_view qualifier) {
    if (place.lanes == 1) return fmt::format("{}[{}]", place.name, place.index);
    return fmt::format("*({}{}*)({} + {})", qualifier, type({place.buffer.dtype(), place.lanes}), place.name,
                       place.index);
  }

  const TargetInfo& target_;
  int64_t shared_bytes_;
};

}  // namespace

gpu::KernelSource print_kernel(const GpuKernel& kernel, const std::vector<Expr>& dims,
                               const TargetInfo& target) {
  CudaDialect dialect(target, kernel.shared.bytes);
  return gpu::print_kernel(kernel, dims, dialect);
}

}  // namespace kiln::cuda
