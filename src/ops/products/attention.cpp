#include "ops/products/attention.h"

#include <limits>

#include "ops/check.h"
#include "ops/elementwise/broadcast.h"
#include "ops/elementwise/elementwise.h"
#include "ops/reductions/reduce.h"
#include "ops/reductions/softmax.h"
#include "ops/views/view.h"
#include "support/containers.h"

namespace kiln::ops {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();

void check_operands(const Tensor& query, const Tensor& key, const Tensor& value) {
  check_rank(query, 4, "the query");
  check_rank(key, 4, "the key");
  check_rank(value, 4, "the value");
  check_float(query, "the query");
  check_float(value, "the value");
  check_same_type({query, key});
  const Shape& q = query.shape();
  const Shape& k = key.shape();
  check_shape(key, {q[0], k[1], k[2], q[3]}, "the key");
  check_shape(value, {q[0], k[1], k[2], value.shape()[3]}, "the value");
  require((k[1] > 0) & (q[1] % k[1] == 0), "{} query heads cannot share {} key heads evenly", q[1], k[1]);
}

// Whether their positions let a query see a key.
Expr is_in_sight(const Indices& at, const AttentionOptions& options) {
  const Expr& key = at[3];
  std::vector<Expr> conditions;
  const Expr position = options.first_position(at[0]) + at[2];
  if (options.key_count) conditions.push_back(key < options.key_count(at[0]));
  if (options.reach_before) conditions.push_back(position - key <= std::min(*options.reach_before, kFar));
  if (options.reach_after) conditions.push_back(key - position <= std::min(*options.reach_after, kFar));
  return all_of(conditions);
}

// What the mask adds to the scores, for every key.
Tensor mask_as_bias(const Tensor& mask, const Tensor& scores) {
  const Expr hidden = constant(scores.dtype(), -kInfinity);
  const auto convert = [&](const Expr& v) {
    return v.dtype() == DType::Bool ? select(v, 0, hidden) : cast(scores.dtype(), v);
  };
  const Tensor bias = unary(mask, convert, "mask");
  if (mask.rank() == 0) return bias;
  const Expr& covered = mask.shape().back();
  require(covered <= scores.shape()[3], "the mask covers {} keys, but there are {}", covered,
          scores.shape()[3]);
  std::vector<Padding> pads(mask.rank());
  pads.back().after = simplify(scores.shape()[3] - covered);
  const Tensor padded = pad(bias, pads, PadMode::Constant, hidden);
  check_broadcasts_to(padded, scores.shape(), "the mask");
  return padded;
}

Tensor weigh(const Tensor& scores, const Tensor& sinks) {
  Tensor weights = masked_softmax(scores, -1);
  if (!sinks.defined()) return weights;
  const Expr& heads = scores.shape()[1];
  check_shape(sinks, {heads}, "the sinks");
  // The keys keep total / (total + exp(sink)) of the weight.
  const Tensor lead =
      subtract(reduce_log_sum_exp(scores, {-1}, true), reshape(cast(sinks, scores.dtype()), {heads, 1, 1}));
  return multiply(weights, sigmoid(lead));
}

// The head of `x` that serves `head`, which is one of `heads`.
Expr serving_head(const Tensor& x, const Expr& head, const Expr& heads) {
  return head / simplify(heads / x.shape()[1]);
}

// A product for each head of `x`, with the head of `shared` that its group has. The heads stay one axis, as
// they are in the softmax, so that a rule can run both products and the softmax strip by strip.
Tensor multiply_in_groups(const Tensor& x, const Tensor& shared) {
  const Expr& heads = x.shape()[1];
  if (can_prove_equal(heads, shared.shape()[1])) return matmul(x, shared);
  const Expr k = reduce_axis(x.shape()[3], "k");
  const auto element = [&](const Indices& at) {
    return sum(x(at[0], at[1], at[2], k) * shared(at[0], serving_head(shared, at[1], heads), k, at[3]), {k});
  };
  return compute(spliced(x.shape(), 3, 1, {shared.shape()[3]}), element, "matmul", {"b0", "b1", "m", "n"});
}

}  // namespace

Tensor split_heads(const Tensor& x, int64_t heads) {
  check_rank(x, 3, "an operand whose heads lie side by side");
  if (heads < 1) fail("the number of heads must be positive, but is {}", heads);
  const Expr& all = x.shape()[2];
  require(all % heads == 0, "the shape {} does not divide into {} heads", x.shape(), heads);
  return transpose(reshape(x, spliced(x.shape(), 2, 1, {heads, all / heads})), {0, 2, 1, 3});
}

Tensor merge_heads(const Tensor& x) {
  const Shape& shape = x.shape();
  return reshape(transpose(x, {0, 2, 1, 3}), {shape[0], shape[2], shape[1] * shape[3]});
}

Tensor mask_scores(const Tensor& scores, const AttentionOptions& options, double unseen) {
  const Shape& shape = scores.shape();
  const Tensor bias = options.mask.defined() ? mask_as_bias(options.mask, scores) : Tensor();
  const auto element = [&](const Indices& at) {
    const Expr score = bias.defined() ? scores(at) + read_broadcast(bias, shape, at) : scores(at);
    return select(is_in_sight(at, options), score, constant(scores.dtype(), unseen));
  };
  return compute(shape, element, "masked");
}

Attention attention(const Tensor& query, const Tensor& key, const Tensor& value,
                    const AttentionOptions& options) {
  check_operands(query, key, value);
  const Tensor products = multiply_in_groups(widen(query), transpose(widen(key), {0, 1, 3, 2}));
  const DType real = products.dtype();
  const Expr scale = options.scale ? constant(real, *options.scale) : 1 / sqrt(cast(real, query.shape()[3]));
  const Tensor scaled = unary(products, [&](const Expr& v) { return v * scale; }, "scale");
  const auto cap = [&](const Expr& v) { return tanh(v / options.softcap) * options.softcap; };
  const Tensor capped = options.softcap > 0 ? unary(scaled, cap, "softcap") : scaled;
  const Tensor masked = mask_scores(capped, options, -kInfinity);
  const Tensor weights =
      cast(weigh(cast(masked, options.double_softmax ? DType::F64 : real), options.sinks), real);

  const auto narrow = [&](const Tensor& x) { return cast(x, query.dtype()); };
  return {narrow(multiply_in_groups(weights, cast(value, real))),
          map(std::vector{scaled, capped, masked, weights}, narrow)};
}

Shape LinearAttention::state_shape() const {
  return {query.shape()[0], value.shape()[1], query.shape()[3], value.shape()[3]};
}

Tensor LinearAttention::update(const Tensor& state, const Expr& time) const {
  const Shape shape = state_shape();
  const auto token = [&](const Tensor& x, const Indices& at, const Expr& element) {
    return x(at[0], serving_head(x, at[1], shape[1]), time, min(element, x.shape()[3] - 1));
  };
  const auto fade = [&](const Indices& at) { return state(at) * exp(token(decay, at, at[2])); };
  const Tensor kept = decay.defined() ? compute(shape, fade, "decayed") : state;
  const Expr k = reduce_axis(shape[2], "k");
  const auto news_at = [&](const Indices& at) {
    const Expr given = token(value, at, at[2]);
    if (!rate.defined()) return given;
    return token(rate, at, 0) * (given - sum(token(key, at, k) * kept(at[0], at[1], k, at[2]), {k}));
  };
  const Tensor news = compute(spliced(shape, 2, 1, {}), news_at, "news");
  const auto element = [&](const Indices& at) {
    return kept(at) + token(key, at, at[2]) * news(at[0], at[1], at[3]);
  };
  return compute(shape, element, "state");
}

Tensor LinearAttention::read(const Tensor& state, const Expr& time) const {
  const Shape shape = state_shape();
  const Expr heads = simplify(max(query.shape()[1], shape[1]));
  const Expr k = reduce_axis(shape[2], "k");
  const auto element = [&](const Indices& at) {
    return sum(query(at[0], serving_head(query, at[1], heads), time, k) *
                   state(at[0], serving_head(state, at[1], heads), k, at[2]),
               {k});
  };
  return compute({shape[0], heads, shape[3]}, element, "read");
}

Tensor rotate_pairs(const Tensor& x, const Tensor& cosines, const Tensor& sines, bool interleaved) {
  check_float(x, "the input");
  check_same_type({x, cosines, sines});
  check_shape(sines, cosines.shape(), "the sines");
  const size_t last = x.rank() - 1;
  const Expr& pairs = cosines.shape().back();
  const Expr& width = x.shape()[last];
  require(2 * pairs <= width, "{} pairs do not fit a head of {} elements", pairs, width);
  const auto with_last = [&](const Shape& extents) { return spliced(x.shape(), last, 1, extents); };
  const Shape angles = with_last({pairs});
  check_broadcasts_to(cosines, angles, "the cosines");

  const auto element = [&](const Indices& at) {
    const Expr& pair = at[interleaved ? last : last + 1];
    const Expr& side = at[interleaved ? last + 1 : last];
    const auto wide = [&](const Expr& v) { return cast(accumulator_type(x.dtype()), v); };
    const auto member = [&](const Expr& which) {
      return wide(x(spliced(at, last, 2, {interleaved ? 2 * pair + which : which * pairs + pair})));
    };
    const Indices angle = spliced(at, last, 2, {pair});
    const Expr across = member(1 - side) * wide(read_broadcast(sines, angles, angle));
    const Expr along = member(side) * wide(read_broadcast(cosines, angles, angle));
    return cast(x.dtype(), along + select(side == 0, -across, across));
  };
  const Tensor turned =
      compute(with_last(interleaved ? Shape{pairs, 2} : Shape{2, pairs}), element, "rotate");
  return concat({reshape(turned, with_last({2 * pairs})), slice(x, -1, 2 * pairs, width)}, -1);
}

}  // namespace kiln::ops
