// Operators whose weights alone are quantised, in blocks that each have a scale.
#include <bit>

#include "onnx/data_checks.h"
#include "onnx/operators.h"
#include "ops/check.h"
#include "ops/elementwise/broadcast.h"
#include "ops/quantized/packed_weights.h"
#include "ops/views/generate.h"
#include "ops/views/view.h"

namespace kiln::onnx {
namespace {

Expr real(const Expr& x) { return cast(DType::F32, x); }

Expr read_extent(Node& node, std::string_view name) {
  const auto extent = node.required<int64_t>(name);
  if (extent < 0 || extent > Node::kLargestSize) {
    fail("{} must be from 0 to {}, but is {}", name, Node::kLargestSize, extent);
  }
  return int_constant(DType::I64, extent);
}

int64_t checked_block_size(int64_t size) {
  if (size < 16 || size > Node::kLargestSize || !std::has_single_bit(static_cast<uint64_t>(size))) {
    fail("block_size must be a power of 2 from 16 to 2^30, but is {}", size);
  }
  return size;
}

int64_t read_bits(Node& node) {
  const int64_t bits = node.integer("bits", 4);
  if (bits != 2 && bits != 4 && bits != 8) fail<UnsupportedError>("bits must be 2, 4 or 8, but is {}", bits);
  return bits;
}

Tensor read_bytes(Node& node, size_t index, std::string_view what) {
  Tensor bytes = node.input(index);
  if (bytes.dtype() != DType::U8) fail("{} must be uint8, but is {}", what, to_string(bytes.dtype()));
  return bytes;
}

/// Older files store a matrix of scales or zero points flat.
Tensor as_matrix(const Tensor& x, const Shape& shape, std::string_view what) {
  ops::check_shape(x, x.rank() == 1 ? Shape{simplify(element_count(shape))} : shape, what);
  return ops::reshape(x, shape);
}

Expr middle_code(int64_t bits) { return constant(DType::F32, 1 << (bits - 1)); }

/// The weight of MatMulNBits. It is stored transposed, and each column is padded to whole blocks.
class NBitsWeight {
 public:
  NBitsWeight(Node& node, const Shape& shape, int64_t bits, int64_t block_size)
      : bits_(bits), block_size_(block_size), blocks_(simplify(ceil_div(shape[0], block_size))) {
    const Expr& columns = shape[1];
    const int64_t block_bytes = block_size * bits / 8;
    ops::check_shape(node.input(1), {columns, blocks_, block_bytes}, "B");
    bytes_ = ops::reshape(read_bytes(node, 1, "B"), {columns, blocks_ * block_bytes});
    ops::check_same_type({node.input(0), node.input(2)});
    scales_ = as_matrix(node.input(2), {columns, blocks_}, "the scales");
    if (node.has_input(3)) {
      const bool is_packed = !is_float(node.input(3).dtype());
      zero_points_ = as_matrix(is_packed ? read_bytes(node, 3, "a packed zero point") : node.input(3),
                               {columns, is_packed ? simplify(ceil_div(blocks_ * bits, 8)) : blocks_},
                               "the zero points");
    }
    if (node.has_input(4)) read_row_blocks(node, shape[0]);
  }

  Expr operator()(const Indices& at) const {
    const Expr& row = at[0];
    const Expr& column = at[1];
    const Indices block = {column, block_of(row)};
    return (real(ops::packed_code(bytes_, bits_, {column, row})) - zero_point(block)) * real(scales_(block));
  }

 private:
  void read_row_blocks(Node& node, const Expr& rows) {
    row_blocks_ = node.input(4);
    ops::check_integer(row_blocks_, "the elements of g_idx");
    const Shape padded = {simplify(blocks_ * block_size_)};
    ops::check_shape(row_blocks_, can_prove_equal(row_blocks_.shape(), padded) ? padded : Shape{rows},
                     "g_idx");
    check_range(node, row_blocks_, 0, simplify(blocks_ - 1), "the block");
  }

  Expr block_of(const Expr& row) const {
    if (!row_blocks_.defined()) return row / block_size_;
    return min(max(cast(DType::I64, row_blocks_(row)), 0), blocks_ - 1);
  }

  Expr zero_point(const Indices& block) const {
    if (!zero_points_.defined()) return middle_code(bits_);
    const bool is_packed = zero_points_.dtype() == DType::U8;
    return real(is_packed ? ops::packed_code(zero_points_, bits_, block) : zero_points_(block));
  }

  int64_t bits_;
  int64_t block_size_;
  /// In one column.
  Expr blocks_;
  Tensor bytes_;
  Tensor scales_;
  Tensor zero_points_;
  /// `g_idx`: the block of each row, where the rows of a block are not consecutive.
  Tensor row_blocks_;
};

/// An empty B stands for a projection that is left out, whatever A holds.
Tensor omitted_product(Node& node, const Shape& shape) {
  for (const size_t index : {2, 3, 4}) node.ignore_input(index);
  const Tensor a = node.input(0);
  ops::check_min_rank(a, 1, "A");
  ops::check_shape(a, ops::spliced(a.shape(), a.rank() - 1, 1, {shape[0]}), "A");
  return ops::full(ops::spliced(a.shape(), a.rank() - 1, 1, {shape[1]}), constant(DType::F32, 0));
}

Tensor import_nbits_matmul(Node& node) {
  // `accuracy_level` permits rounding A, and does not demand it. Only the level for int8 is worth using.
  constexpr int64_t kInt8Level = 4;
  const bool may_round = node.integer("accuracy_level", 0) == kInt8Level;
  if (node.flag("weight_prepacked")) {
    fail<UnsupportedError>(
        "B is laid out for ONNX Runtime's CUDA kernels\n  hint: export the model with weight_prepacked=0");
  }
  const Shape shape = {read_extent(node, "K"), read_extent(node, "N")};
  const int64_t bits = read_bits(node);
  const int64_t block_size = checked_block_size(node.required<int64_t>("block_size"));
  const Tensor a = node.input(0);

  Tensor result = can_prove(element_count(node.input(1).shape()) == 0)
                      ? omitted_product(node, shape)
                      : ops::decoded_matmul(a, shape, NBitsWeight(node, shape, bits, block_size),
                                            may_round ? std::optional(block_size) : std::nullopt);
  if (node.has_input(5)) result = ops::bias_add(result, ops::cast(node.input(5), DType::F32), -1);
  return ops::cast(result, a.dtype());
}

ops::Codebook read_codebook(Node& node) {
  const auto type = node.required<int64_t>("quant_type");
  if (type != 0 && type != 1) fail("quant_type must be 0 for FP4 or 1 for NF4, but is {}", type);
  return type == 0 ? ops::Codebook::Float4 : ops::Codebook::NormalFloat4;
}

// The weight is [N, K], and its blocks run on from one row to the next.
Tensor import_bnb4_matmul(Node& node) {
  node.ignore("training_mode");
  const Shape stored = {read_extent(node, "N"), read_extent(node, "K")};
  const int64_t block_size = checked_block_size(node.required<int64_t>("block_size"));
  const ops::Codebook codebook = read_codebook(node);
  const bool is_transposed = node.flag("transB", true);
  const auto oriented = [&](const Indices& pair) { return is_transposed ? Indices{pair[1], pair[0]} : pair; };

  const auto flat = [&](const Tensor& x, int64_t weights_each, std::string_view what) {
    Tensor elements = ops::reshape(x, {-1});
    ops::check_shape(elements, {simplify(ceil_div(element_count(stored), weights_each))}, what);
    return elements;
  };
  ops::check_same_type({node.input(0), node.input(2)});
  const Tensor bytes = flat(read_bytes(node, 1, "B"), 2, "B");
  const Tensor scales = flat(node.input(2), block_size, "absmax");
  const auto weight = [&](const Indices& at) {
    const Expr position = linearize(oriented(at), stored);
    // Here the high half of a byte comes first.
    const Expr code = (bytes(position / 2) >> cast(DType::U8, 4 - position % 2 * 4)) & 15;
    return ops::codebook_value(codebook, code) * real(scales(position / block_size));
  };
  return ops::cast(ops::decoded_matmul(node.input(0), oriented(stored), weight), node.input(0).dtype());
}

/// The table of GatherBlockQuantized. Its codes have a narrow type, or else are packed in bytes.
class BlockTable {
 public:
  explicit BlockTable(Node& node)
      : codes_(node.input(0)),
        scales_(node.input(2)),
        zero_points_(node.optional_input(3)),
        bits_(is_packed() ? read_bits(node) : traits(codes_.dtype()).bits),
        axis_(ops::resolve_axis(node.integer("quantize_axis", 1), codes_.rank())),
        shape_(codes_.shape()) {
    // Any other type says itself how wide it is.
    node.ignore("bits");
    if (is_packed()) {
      if (axis_ + 1 != codes_.rank()) fail("uint8 data must be quantised along its last axis");
      shape_.back() = simplify(shape_.back() * (8 / bits_));
    }
    // A block size of 0 stands for the whole axis.
    const int64_t declared = node.integer("block_size", 128);
    block_size_ = declared == 0 ? simplify(max(shape_[axis_], 1)) : checked_block_size(declared);
    blocks_ = ops::spliced(shape_, axis_, 1, {simplify(ceil_div(shape_[axis_], block_size_))});

    ops::check_float(scales_, "the scales");
    ops::check_rank(scales_, codes_.rank(), "the scales");
    ops::check_shape(scales_, ops::spliced(scales_.shape(), axis_, 1, {blocks_[axis_]}), "the scales");
    ops::check_broadcasts_to(scales_, blocks_, "the scales");
    if (zero_points_.defined()) {
      ops::check_same_type({codes_, zero_points_});
      const Expr stored = is_packed() ? simplify(ceil_div(blocks_[axis_] * bits_, 8)) : blocks_[axis_];
      ops::check_shape(zero_points_, ops::spliced(blocks_, axis_, 1, {stored}), "the zero points");
    }
  }

  const Shape& shape() const { return shape_; }

  Expr operator()(const Indices& at) const {
    const Indices block = ops::spliced(at, axis_, 1, {at[axis_] / block_size_});
    return (code(codes_, at) - zero_point(block)) * real(ops::read_broadcast(scales_, blocks_, block));
  }

 private:
  bool is_packed() const { return codes_.dtype() == DType::U8; }

  Expr code(const Tensor& codes, const Indices& at) const {
    return real(is_packed() ? ops::packed_code(codes, bits_, at) : codes(at));
  }

  Expr zero_point(const Indices& block) const {
    if (zero_points_.defined()) return code(zero_points_, block);
    return is_packed() ? middle_code(bits_) : constant(DType::F32, 0);
  }

  Tensor codes_;
  Tensor scales_;
  Tensor zero_points_;
  int64_t bits_;
  size_t axis_;
  Shape shape_;
  Expr block_size_;
  /// The shape of a tensor with an element for each block.
  Shape blocks_;
};

Tensor import_quantized_gather(Node& node) {
  const BlockTable table(node);
  const size_t axis = ops::resolve_axis(node.integer("gather_axis", 0), table.shape().size());
  return ops::cast(ops::decoded_gather(table.shape(), table, node.input(1), axis), node.input(2).dtype());
}

}  // namespace

OperatorTable microsoft_weight_operators() {
  return {
      {"com.microsoft.GatherBlockQuantized", import_quantized_gather},
      {"com.microsoft.MatMulBnb4", import_bnb4_matmul},
      {"com.microsoft.MatMulNBits", import_nbits_matmul},
  };
}

}  // namespace kiln::onnx
