// How OpenCL C spells what the shared C printer asks for. Without cl_khr_fp16, float16 is only a way to
// store: `vload_half` and `vstore_half` convert it, and registers hold float.
#include "targets/opencl/dialect.h"

#include "arith/access.h"
#include "ir/traverse.h"
#include "support/containers.h"
#include "support/error.h"
#include "targets/opencl/without_int64.h"

namespace kiln::opencl {
namespace {

using gpu::Place;

constexpr auto kTypes = std::to_array<std::string_view>(
    {"bool", "char", "short", "int", "long", "uchar", "ushort", "uint", "ulong", "half", "float", "double"});

/// Without this, a * a - b * b need not be zero where a is b. It follows the definitions, so that
/// `multiply_add` may still be fused.
constexpr std::string_view kNoContraction = "#pragma OPENCL FP_CONTRACT OFF\n";

constexpr std::string_view kSampler =
    "__constant sampler_t zero_outside = CLK_NORMALIZED_COORDS_FALSE | CLK_ADDRESS_CLAMP | "
    "CLK_FILTER_NEAREST;\n";

std::string enabling(std::string_view extension) {
  return fmt::format("#pragma OPENCL EXTENSION {} : enable\n", extension);
}

std::string width_of(int lanes) { return lanes == 1 ? "" : std::to_string(lanes); }

/// Whether an output may be written on both sides of a barrier.
bool writes_before_a_barrier(const Function& kernel) {
  bool has_written = false;
  bool found = false;
  walk(kernel.body, [&](const Stmt& stmt) {
    const auto* loop = stmt.as<For>();
    const bool repeats = loop != nullptr && !loop->axis;
    if (repeats || stmt.as<Store>() != nullptr) {
      has_written |= overlaps(buffers_written(stmt), kernel.outputs);
    }
    found |= has_written && stmt.as<Evaluate>() != nullptr;
  });
  return found;
}

class OpenClDialect : public gpu::Dialect {
 public:
  OpenClDialect(bool has_half, bool has_int64) : has_half_(has_half), has_int64_(has_int64) {}

  std::string type(Type type) override {
    if (is_emulated(type.element)) type.element = DType::F32;
    if (type.element == DType::I64 && !has_int64_) type.element = DType::I32;  // Only dims are left.
    if (type.element == DType::F16) need(enabling("cl_khr_fp16"));
    if (type.element == DType::F64) need(enabling("cl_khr_fp64"));
    return fmt::format("{}{}", kTypes[static_cast<size_t>(type.element)], width_of(type.lanes));
  }
  std::string vector(Type of, const std::vector<std::string>& lanes) override {
    return fmt::format("({})({})", type(of), fmt::join(lanes, ", "));
  }
  std::string splat(Type of, const std::string& value) override { return vector(of, {value}); }
  std::string lane(const std::string& vector, int lane) override {
    return fmt::format("{}.s{:x}", vector, lane);
  }
  bool has_vector_arithmetic() const override { return true; }
  std::string long_suffix() const override { return "L"; }
  std::string half_constant(const std::string& as_float, uint16_t) override {
    return has_half_ ? fmt::format("({}){}", type({DType::F16}), as_float) : as_float;
  }
  std::string special_float(bool is_nan) override { return is_nan ? "NAN" : "INFINITY"; }
  std::string math(std::string_view name, DType) const override { return std::string(name); }

  std::string convert(Type to, DType from, const std::string& value, bool is_stored) override {
    if (is_emulated(from) || (is_emulated(to.element) && is_stored)) return value;
    if (is_emulated(to.element)) {
      need(fmt::format(
          "static inline float{0} round_to_half{0}(float{0} a) {{\n  ushort bits[{1}];\n"
          "  vstore_half{0}(a, 0, (half*)bits);\n  return vload_half{0}(0, (const half*)bits);\n}}\n",
          width_of(to.lanes), to.lanes));
      return fmt::format("round_to_half{}({})", width_of(to.lanes), value);
    }
    return to.lanes == 1 ? fmt::format("({}){}", type(to), value)
                         : fmt::format("convert_{}({})", type(to), value);
  }

  std::string bitcast(DType to, DType from, const std::string& value) override {
    if (is_emulated(to) || is_emulated(from)) {
      fail<UnsupportedError>("the bits of a float16 can be read only with the precision fp16");
    }
    return fmt::format("as_{}({})", type({to}), value);
  }

  bool has_unaligned_vectors() const override { return true; }

  std::string load(const Place& place) override {
    if (is_emulated(place.buffer.dtype())) {
      return fmt::format("vload{}_half{}(0, {})", is_wide(place) ? "a" : "", width_of(place.lanes),
                         address(place));
    }
    if (place.lanes == 1 || is_wide(place)) return element(place, "const ");
    return fmt::format("vload{}(0, {})", place.lanes, address(place));
  }

  std::string store(const Place& place, const std::string& value) override {
    if (is_emulated(place.buffer.dtype())) {
      return fmt::format("vstore{}_half{}({}, 0, {})", is_wide(place) ? "a" : "", width_of(place.lanes),
                         value, address(place));
    }
    if (place.lanes == 1 || is_wide(place)) return fmt::format("{} = {}", element(place, ""), value);
    return fmt::format("vstore{}({}, 0, {})", place.lanes, value, address(place));
  }

  std::string read_texel(const Buffer& texture, const std::string& name, const std::string& x,
                         const std::string& y) override {
    need(kSampler);
    return fmt::format("read_image{}({}, zero_outside, (int2)({}, {}))", type({texture.dtype()})[0], name, x,
                       y);
  }
  std::string write_texel(const Buffer& texture, const std::string& name, const std::string& x,
                          const std::string& y, const std::string& value) override {
    // An image of float16 may cut digits off, where every other store rounds.
    const std::string texel =
        is_emulated(texture.dtype()) ? convert({DType::F16, kTexelLanes}, DType::F32, value, false) : value;
    return fmt::format("write_image{}({}, (int2)({}, {}), {})", type({texture.dtype()})[0], name, x, y,
                       texel);
  }

  std::string dot(DType left, const std::string& a, const std::string& b) override {
    need(enabling("cl_khr_integer_dot_product"));
    return fmt::format("dot_4x8packed_{}s_int(as_uint({}), as_uint({}))", is_signed(left) ? 's' : 'u', a, b);
  }

  std::string parameter(const Buffer& buffer, const std::string& name, bool is_written) override {
    if (is_texture(buffer)) return fmt::format("__{}_only image2d_t {}", is_written ? "write" : "read", name);
    return fmt::format("__global {}{}* restrict {}", is_written ? "" : "const ", stored_type(buffer.dtype()),
                       name);
  }
  std::string head(const GpuKernel& kernel) const override {
    return fmt::format("{}__kernel __attribute__((reqd_work_group_size({})))\nvoid {}", kNoContraction,
                       fmt::join(kernel.group, ", "), kernel.function.name);
  }
  std::vector<std::string> declare(const std::vector<gpu::SharedArray>& arrays) override {
    return map(arrays, [&](const gpu::SharedArray& array) {
      return fmt::format("__local {} {}[{}] __attribute__((aligned(16)));",
                         is_emulated(array.dtype) ? "ushort" : stored_type(array.dtype), array.name,
                         array.size);
    });
  }
  std::string index_along(ThreadAxis axis) const override {
    return fmt::format("get_{}_id({})", is_block_axis(axis) ? "group" : "local", static_cast<int>(axis) % 3);
  }
  std::string barrier(const Function& kernel) override {
    const bool is_global =
        overlaps(buffers_read(kernel.body), kernel.outputs) || writes_before_a_barrier(kernel);
    return is_global ? "barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE)" : "barrier(CLK_LOCAL_MEM_FENCE)";
  }

 private:
  std::string_view function_qualifier() const override { return "static inline"; }

  bool is_emulated(DType dtype) const { return dtype == DType::F16 && !has_half_; }

  /// Whether the vector is one aligned access.
  static bool is_wide(const Place& place) {
    return place.lanes > 1 && place.is_aligned && place.lanes * size_of(place.buffer.dtype()) <= 16;
  }

  std::string stored_type(DType dtype) {
    if (dtype == DType::Bool) return "uchar";
    return is_emulated(dtype) ? "half" : type({dtype});
  }

  std::string address(const Place& place) const {
    const bool is_disguised = is_emulated(place.buffer.dtype()) && place.buffer->scope == Scope::Shared;
    return fmt::format("{}{} + {}", is_disguised ? "(__local half*)" : "", place.name,
                       place.lanes == 1 ? "(" + place.index + ")" : place.index);
  }

  std::string element(const Place& place, std::string_view qualifier) {
    if (place.lanes == 1) return fmt::format("{}[{}]", place.name, place.index);
    return fmt::format("*({} {}{}*)({})", place.buffer->scope == Scope::Shared ? "__local" : "__global",
                       qualifier, type({place.buffer.dtype(), place.lanes}), address(place));
  }

  bool has_half_;
  bool has_int64_;
};

}  // namespace

gpu::KernelSource print_kernel(const GpuKernel& kernel, const std::vector<Expr>& dims, bool has_half,
                               bool has_int64) {
  OpenClDialect dialect(has_half, has_int64);
  GpuKernel printed = kernel;
  if (!has_int64) printed.function = without_int64(kernel.function);
  return gpu::print_kernel(printed, dims, dialect);
}

std::vector<std::string> extensions_of(const gpu::KernelSource& source) {
  return filter(
      std::vector<std::string>{"cl_khr_fp16", "cl_khr_fp64", "cl_khr_integer_dot_product"},
      [&](const std::string& extension) { return contains(source.definitions, enabling(extension)); });
}

}  // namespace kiln::opencl
