#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "kiln/array.h"
#include "kiln/scope.h"
#include "kiln/tensor.h"

namespace kiln {

class ScheduleState;
struct Intrinsic;

/// Handles stay valid until a step removes what they name.
struct LoopRef {
  int64_t id = 0;
  bool operator==(const LoopRef&) const = default;
};
struct BlockRef {
  int64_t id = 0;
  bool operator==(const BlockRef&) const = default;
};

/// What `split` does where the factors do not divide the extent.
enum class Tail : uint8_t {
  /// Every tile tests its bounds: the least code.
  Guard,
  /// The last tile gets code of its own, and the others no test.
  Peel,
  /// The last tile moves inwards and repeats some work. For two factors, the inner one given.
  Shift,
  /// As `Guard`, but a tile is no longer than the whole. For two factors, the inner one given.
  Fit,
};

/// The structure of a block, which is what rules match.
enum class Pattern : uint8_t {
  /// No reduction.
  Map,
  /// A sum of products of two tensors, each element of which serves many results: matmul, convolution.
  Contraction,
  /// A reduction over a sliding window, channel by channel: pooling, depthwise convolution.
  Window,
  /// Any other reduction.
  Reduction,
  /// A scan, a scatter, or the result of `blockize`.
  Opaque,
};

struct BlockInfo {
  std::string name;
  Pattern pattern = Pattern::Map;
  /// "sum", "prod", "min", "max", "custom", or empty.
  std::string reducer;
  Shape spatial_extents;
  Shape reduction_extents;
  std::vector<Tensor> reads;
  std::vector<Tensor> writes;
};

struct LoopInfo {
  std::string name;
  Expr extent;
  /// Whether it drives a reduction iterator of a block inside it.
  bool is_reduction = false;
};

/// From the indices of an element to its indices in another layout.
using IndexMap = std::function<Indices(const Indices&)>;

/// A program and the steps that decide how it runs.
///
/// A step that is accepted never changes the result, beyond the order of a floating-point reduction. A step
/// that is refused throws ScheduleError and changes nothing. Copies are cheap and independent.
class Schedule {
 public:
  Schedule(const std::vector<Tensor>& inputs, const std::vector<Tensor>& outputs, std::string name = "main");

  // Queries.
  BlockRef get_block(std::string_view name) const;
  LoopRef get_loop(std::string_view name) const;
  std::vector<BlockRef> get_blocks() const;
  /// The loops around a block, outermost first.
  std::vector<LoopRef> get_loops(BlockRef block) const;
  std::vector<BlockRef> get_child_blocks(LoopRef loop) const;
  std::vector<BlockRef> get_child_blocks(BlockRef block) const;
  std::vector<BlockRef> get_producers(BlockRef block) const;
  std::vector<BlockRef> get_consumers(BlockRef block) const;
  std::vector<BlockRef> get_output_blocks() const;
  BlockInfo describe(BlockRef block) const;
  LoopInfo describe(LoopRef loop) const;

  // Loops.
  /// One loop for each factor, outermost first. One factor may be left out, and is inferred.
  std::vector<LoopRef> split(LoopRef loop, const std::vector<std::optional<int64_t>>& factors,
                             Tail tail = Tail::Guard);
  LoopRef fuse(const std::vector<LoopRef>& loops);
  void reorder(const std::vector<LoopRef>& loops);
  /// Joins loops that stand side by side and have one extent.
  LoopRef merge(const std::vector<LoopRef>& loops);
  /// Cuts a loop before each of the rising `cuts`. The later pieces hold copies of its blocks.
  std::vector<LoopRef> partition(LoopRef loop, const std::vector<int64_t>& cuts);
  LoopRef add_unit_loop(LoopRef loop);
  LoopRef add_unit_loop(BlockRef block);

  // Execution.
  void parallel(LoopRef loop);
  void vectorize(LoopRef loop);
  void unroll(LoopRef loop);
  void bind(LoopRef loop, ThreadAxis axis);

  // Placement.
  void compute_inline(BlockRef block);
  void reverse_compute_inline(BlockRef block);
  /// Computes, in each iteration of `loop`, what its consumers need: one new loop for each iterator.
  void compute_at(BlockRef block, LoopRef loop);
  /// Computes, in each iteration of `loop`, what its producer has just finished, in loops like the
  /// producer's.
  void reverse_compute_at(BlockRef block, LoopRef loop);

  // Memory. Those that add a copy return its block.
  BlockRef cache_read(BlockRef block, const Tensor& tensor, Scope scope = Scope::Local);
  BlockRef cache_write(BlockRef block, Scope scope = Scope::Local);
  /// Like `cache_read`, but the copy is indexed by the block's own iterators, in the order of its loops.
  BlockRef reindex(BlockRef block, const Tensor& tensor);
  /// Like `reindex`, for a sum of products. The copy holds the whole factor that decodes `tensor`, with its
  /// casts, scales and zero points.
  BlockRef decode_operand(BlockRef block, const Tensor& tensor);
  // These six act on the buffer that `block` writes.
  void set_scope(BlockRef block, Scope scope);
  void storage_align(BlockRef block, int axis, int64_t factor, int64_t offset);
  void double_buffer(BlockRef block);
  /// Fills it `stages - 1` iterations ahead of its use. Two stages are a double buffer.
  void pipeline(BlockRef block, int64_t stages);
  void rolling_buffer(BlockRef block);
  /// Elements that the map skips are set to `pad_value`, if one is given.
  void transform_layout(BlockRef block, const IndexMap& map, std::optional<double> pad_value = std::nullopt);
  /// Fetches what the iteration of `loop` that is `distance` ahead will read of `tensor`. With
  /// `spread_to`, a loop inside it, the fetches are spread evenly over the iterations down to that loop.
  void prefetch(LoopRef loop, const Tensor& tensor, int64_t distance = 1,
                std::optional<LoopRef> spread_to = std::nullopt);

  // Reductions.
  /// Moves the initialisation before `loop`, as a block of its own.
  BlockRef decompose_reduction(BlockRef block, LoopRef loop);
  /// Keeps one partial result for each iteration of `loop`, along `axis` of a new buffer. Returns the
  /// block that computes them, which keeps the loops; the old handle names the block that combines them.
  BlockRef rfactor(LoopRef loop, int axis = 0);

  // Padding.
  /// Fuses the iterators of a sum of products that `groups` gives one number, through copies of its operands
  /// and of its result: a convolution becomes a matrix product. The iterators are then in order of number.
  void group_einsum(BlockRef block, const std::vector<int64_t>& groups);
  /// Rounds each iterator of a sum of products up to a multiple, through zero-padded copies.
  void pad_einsum(BlockRef block, const std::vector<int64_t>& multiples);
  /// Fills in the padding before `loop`, in a block of its own, and leaves `block` to copy the inside.
  BlockRef decompose_padding(BlockRef block, LoopRef loop);

  // Hardware.
  BlockRef blockize(LoopRef loop);
  /// Puts a registered intrinsic in place of the nest that starts at `loop`, or that fills `block`.
  BlockRef tensorize(LoopRef loop, std::string_view intrinsic);
  BlockRef tensorize(BlockRef block, std::string_view intrinsic);

  /// One of `options`, which a rule lists best first: the first, unless tuning has found a better one. A name
  /// that is asked again gets the same answer, if that is among the options.
  int64_t choose(std::string_view name, const std::vector<int64_t>& options);

  /// Schedules one block with one of the target's rules, by name.
  void apply_rule(std::string_view rule, BlockRef block, std::string_view target = "cpu");

  /// The steps so far, one a line, as `replay` reads them.
  std::string trace() const;
  /// Applies all of a trace, or none of it.
  void replay(std::string_view trace);

  /// The program as IR text.
  std::string to_string() const;

  /// Runs the program in the interpreter, which rejects accesses out of bounds, reads of memory that
  /// nothing has written, and parallel iterations that conflict.
  std::vector<Array> interpret(const std::vector<Array>& inputs) const;

  // For Kiln's own use: the state's type is not installed.
  explicit Schedule(ScheduleState state);
  const ScheduleState& state() const { return *state_; }

 private:
  std::shared_ptr<const ScheduleState> state_;
};

/// Makes an intrinsic known to `tensorize`. Both are IR text, of functions with the same parameters:
/// `description` is one block in a loop nest, and `implementation` must have the same effect.
void register_intrinsic(const std::string& name, std::string_view description,
                        std::string_view implementation);

}  // namespace kiln
