#include "tests/schedule/random_steps.h"

#include "schedule/state.h"
#include "support/containers.h"
#include "support/error.h"
#include "tests/schedule/small_intrinsics.h"

namespace kiln::test {
namespace {

/// Nested recomputation and oversized tiles multiply, until one case would take minutes to interpret.
bool is_too_slow(const Schedule& schedule) {
  constexpr int64_t kMaxIterations = 30'000;
  const Function& function = schedule.state().function();
  Substitution sizes;
  for (const Expr& size : dims_of(function)) sizes[size] = 8;
  return std::ranges::any_of(blocks_in(function.body), [&](const Site& block) {
    const Shape trips = substitute(map(block.loops(), &For::count), sizes);
    return element_count(trips).as_int() > kMaxIterations;
  });
}

Indices random_layout(Indices indices, Random& random) {
  if (indices.empty()) return {0};
  const size_t axis = random.below(indices.size());
  const Expr index = indices[axis];
  const int64_t size = random.between(2, 4);
  if (random.percent(50)) {
    indices[axis] = index / size;
    indices.push_back(index % size);
  } else {
    indices[axis] =
        random.pick({index, index + size, index * size, index + indices[0], index % size, 20 - index});
  }
  return random.percent(50) ? random.shuffled(indices) : indices;
}

/// Makes moves: a step, or a few that belong together, on arguments that are often but not always legal.
class Stepper {
 public:
  Stepper(Schedule& schedule, Random& random, Tallies& tallies, const std::function<void()>& on_accepted)
      : s_(schedule), random_(random), tallies_(tallies), on_accepted_(on_accepted) {}

  /// Annotations forbid most later steps on their loops, so they mostly come late.
  void run() {
    using S = Stepper;
    // clang-format off
    std::vector<Move> shaping = {
        &S::split, &S::split, &S::split, &S::tile, &S::fuse, &S::reorder, &S::merge, &S::partition,
        &S::add_unit_loop, &S::compute_inline, &S::reverse_compute_inline, &S::reverse_compute_inline,
        &S::compute_at, &S::compute_at, &S::compute_at, &S::reverse_compute_at, &S::reverse_compute_at,
        &S::cache_read, &S::cache_write, &S::reindex, &S::rfactor, &S::pad_einsum, &S::rolling_buffer,
        &S::rolling_buffer, &S::tensorize, &S::group_einsum, &S::decode_operand};
    std::vector<Move> finishing = {
        &S::parallel, &S::vectorize, &S::vectorize, &S::unroll, &S::bind, &S::set_scope,
        &S::storage_align, &S::transform_layout, &S::prefetch, &S::decompose_reduction,
        &S::decompose_padding, &S::blockize, &S::tensorize, &S::double_buffer, &S::rolling_buffer,
        &S::apply_rule};
    // clang-format on
    if (random_.percent(60)) {
      // With only a few kinds of move, each meets the others and itself far more often.
      for (auto* kinds : {&shaping, &finishing}) {
        *kinds = random_.shuffled(*kinds);
        kinds->resize(random_.between(2, 6));
      }
    }
    const int64_t moves = random_.between(2, random_.pick({10, 16, 32}));
    for (int64_t i = 0; i < moves; ++i) {
      const Move move = random_.pick(random_.percent(2 * i < moves ? 80 : 35) ? shaping : finishing);
      try {
        (this->*move)();
      } catch (const DeadEnd&) {
        continue;
      }
    }
  }

 private:
  using Move = void (Stepper::*)();
  /// Ends a move: a step was refused, or there is nothing to take it on.
  struct DeadEnd {};

  void step(const std::string& primitive, const std::function<void()>& take) {
    const Schedule before = s_;
    const auto snapshot = [&] { return s_.to_string() + s_.trace(); };
    const std::string text = snapshot();
    ++tallies_[primitive].tried;
    try {
      take();
    } catch (const ScheduleError& refusal) {
      if (snapshot() != text) fail("{} is refused, but changes the schedule", primitive);
      if (std::string_view(refusal.what()).find("hint: ") == std::string_view::npos) throw;
      throw DeadEnd();
    } catch (const std::exception& error) {
      fail("{} fails: {}", primitive, error.what());
    }
    if (is_too_slow(s_)) {
      s_ = before;
      throw DeadEnd();
    }
    ++tallies_[primitive].accepted;
    on_accepted_();
  }

  template <typename Item>
  Item any(const std::vector<Item>& items) {
    if (items.empty()) throw DeadEnd();
    return random_.pick(items);
  }

  BlockRef block() {
    const BlockRef outer = any(s_.get_blocks());
    const std::vector<BlockRef> inner = s_.get_child_blocks(outer);
    return inner.empty() || random_.percent(60) ? outer : any(inner);
  }

  /// Mostly a block that suits the step.
  BlockRef block(const std::function<bool(BlockRef)>& suits) {
    return random_.percent(90) ? any(filter(s_.get_blocks(), suits)) : block();
  }
  BlockRef producer() {
    return block([&](BlockRef b) { return !s_.get_consumers(b).empty(); });
  }
  BlockRef consumer() {
    return block([&](BlockRef b) { return !s_.get_producers(b).empty(); });
  }
  BlockRef reduction() {
    return block([&](BlockRef b) { return !s_.describe(b).reduction_extents.empty(); });
  }

  LoopRef loop_of(BlockRef owner) { return any(s_.get_loops(owner)); }
  LoopRef loop() { return loop_of(block()); }
  Scope scope() { return random_.pick({Scope::Global, Scope::Shared, Scope::Local}); }

  /// Up to `count` of a block's loops that follow one another.
  std::vector<LoopRef> adjacent_loops(size_t count) {
    std::vector<LoopRef> loops = s_.get_loops(block([&](BlockRef b) { return s_.get_loops(b).size() > 1; }));
    while (loops.size() > count) loops.erase(random_.percent(50) ? loops.begin() : loops.end() - 1);
    return loops;
  }

  std::vector<LoopRef> split(LoopRef whole, const std::vector<std::optional<int64_t>>& factors) {
    const Tail tail = random_.pick({Tail::Guard, Tail::Guard, Tail::Peel, Tail::Shift, Tail::Fit});
    std::vector<LoopRef> parts;
    step(tail == Tail::Shift ? "split (shift)" : "split", [&] { parts = s_.split(whole, factors, tail); });
    return parts;
  }

  void split() {
    const LoopRef whole = loop();
    std::vector<std::optional<int64_t>> factors(random_.pick({2, 2, 2, 3}));
    for (auto& factor : factors) factor = random_.pick({1, 2, 2, 3, 4, 4, 5, 8});
    if (random_.percent(90)) factors[random_.percent(70) ? 0 : random_.below(factors.size())].reset();
    split(whole, factors);
  }

  /// Returns the outer of the two loops that are left inside the tile.
  LoopRef tile(const std::vector<LoopRef>& loops, int64_t size) {
    if (loops.size() < 2) throw DeadEnd();
    const std::vector<LoopRef> rows = split(loops[loops.size() - 2], {std::nullopt, size});
    const std::vector<LoopRef> columns = split(loops.back(), {std::nullopt, size});
    step("reorder", [&] { s_.reorder({columns[0], rows[1]}); });
    return rows[1];
  }

  void tile() {
    const int64_t size = random_.between(2, 4);
    tile(adjacent_loops(2), size);
  }

  void fuse() {
    const std::vector<LoopRef> loops = adjacent_loops(random_.pick({2, 2, 3}));
    step("fuse", [&] { s_.fuse(loops); });
  }

  void reorder() {
    std::vector<LoopRef> loops = random_.shuffled(adjacent_loops(random_.between(2, 5)));
    if (loops.size() > 2 && random_.percent(30)) loops.pop_back();
    step("reorder", [&] { s_.reorder(loops); });
  }

  void merge() {
    const std::vector<BlockRef> blocks = s_.get_blocks();
    const size_t first = random_.below(blocks.size());
    const std::vector<LoopRef> earlier = s_.get_loops(blocks[first]);
    const std::vector<LoopRef> later = s_.get_loops(blocks[(first + 1) % blocks.size()]);
    const auto parting = std::ranges::mismatch(earlier, later);
    if (parting.in1 == earlier.end() || parting.in2 == later.end()) return;
    step("merge", [&] { s_.merge({*parting.in1, *parting.in2}); });
  }

  void partition() {
    const LoopRef whole = loop();
    std::vector<int64_t> cuts = {random_.between(1, 3)};
    if (random_.percent(25)) cuts.push_back(cuts[0] + random_.between(0, 3));
    step("partition", [&] { s_.partition(whole, cuts); });
  }

  void add_unit_loop() {
    const auto around = [&](auto inner) { step("add_unit_loop", [&] { s_.add_unit_loop(inner); }); };
    random_.percent(50) ? around(loop()) : around(block());
  }

  void parallel() {
    step("parallel", [&, chosen = loop()] { s_.parallel(chosen); });
  }
  void unroll() {
    step("unroll", [&, chosen = loop()] { s_.unroll(chosen); });
  }

  void vectorize() {
    std::vector<LoopRef> loops = s_.get_loops(block());
    if (loops.size() > 1 && random_.percent(50)) loops = {loops.back()};
    step("vectorize", [&, chosen = any(loops)] { s_.vectorize(chosen); });
  }

  void bind() {
    const auto axis = static_cast<ThreadAxis>(random_.between(0, static_cast<int>(ThreadAxis::VirtualZ)));
    step("bind", [&, chosen = loop()] { s_.bind(chosen, axis); });
  }

  void compute_inline() {
    step("compute_inline", [&, chosen = producer()] { s_.compute_inline(chosen); });
  }

  void reverse_compute_inline() {
    const auto is_map = [&](BlockRef b) { return s_.describe(b).pattern == Pattern::Map; };
    const BlockRef chosen =
        block([&](BlockRef b) { return is_map(b) && std::ranges::any_of(s_.get_producers(b), is_map); });
    step("reverse_compute_inline", [&] { s_.reverse_compute_inline(chosen); });
  }

  void compute_at(BlockRef moved) {
    const LoopRef target = random_.percent(90) ? loop_of(any(s_.get_consumers(moved))) : loop();
    step("compute_at", [&] { s_.compute_at(moved, target); });
  }
  void compute_at() { compute_at(producer()); }

  void reverse_compute_at(BlockRef moved) {
    const LoopRef target = random_.percent(90) ? loop_of(any(s_.get_producers(moved))) : loop();
    step("reverse_compute_at", [&] { s_.reverse_compute_at(moved, target); });
  }
  void reverse_compute_at() { reverse_compute_at(consumer()); }

  void cache_read() {
    BlockRef chosen = block();
    step("cache_read",
         [&, tensor = any(s_.describe(chosen).reads)] { chosen = s_.cache_read(chosen, tensor, scope()); });
    if (random_.percent(70)) compute_at(chosen);
  }

  void cache_write() {
    BlockRef chosen = block();
    step("cache_write", [&] { chosen = s_.cache_write(chosen, scope()); });
    if (random_.percent(70)) reverse_compute_at(chosen);
  }

  void reindex() {
    const BlockRef chosen = block();
    step("reindex", [&, tensor = any(s_.describe(chosen).reads)] { s_.reindex(chosen, tensor); });
  }

  void decode_operand() {
    const BlockRef chosen = block();
    step("decode_operand",
         [&, tensor = any(s_.describe(chosen).reads)] { s_.decode_operand(chosen, tensor); });
  }

  void set_scope() {
    step("set_scope", [&, chosen = producer()] { s_.set_scope(chosen, scope()); });
  }

  void storage_align() {
    const int axis = random_.pick({0, 0, 1, -2});
    const int64_t factor = random_.between(2, 8);
    const int64_t offset = random_.between(0, 2);
    step("storage_align", [&, chosen = producer()] { s_.storage_align(chosen, axis, factor, offset); });
  }

  void double_buffer() {
    const BlockRef chosen = producer();
    if (random_.percent(75)) compute_at(chosen);
    const int64_t stages = random_.between(1, 4);
    step("double_buffer", [&] { stages == 1 ? s_.double_buffer(chosen) : s_.pipeline(chosen, stages); });
  }

  bool rolls_at(BlockRef moved, LoopRef target) const try {
    Schedule trial = s_;
    trial.compute_at(moved, target);
    trial.rolling_buffer(moved);
    return true;
  } catch (const ScheduleError&) {
    return false;
  }

  /// Few placements can roll, so it mostly searches for one.
  void rolling_buffer() {
    const auto places = [&](BlockRef moved) {
      const std::vector<BlockRef> readers = s_.get_consumers(moved);
      if (readers.empty()) return std::vector<LoopRef>();
      return filter(s_.get_loops(readers[0]), [&](LoopRef target) { return rolls_at(moved, target); });
    };
    const BlockRef chosen = block([&](BlockRef b) { return !places(b).empty(); });
    if (const std::vector<LoopRef> targets = places(chosen); !targets.empty()) {
      step("compute_at", [&] { s_.compute_at(chosen, any(targets)); });
    }
    step("rolling_buffer", [&] { s_.rolling_buffer(chosen); });
  }

  void transform_layout() {
    const std::optional<double> pad_value = random_.percent(50) ? std::optional(7.0) : std::nullopt;
    const auto layout = [&](const Indices& indices) { return random_layout(indices, random_); };
    step("transform_layout", [&, chosen = producer()] { s_.transform_layout(chosen, layout, pad_value); });
  }

  void prefetch() {
    const BlockRef reader = block();
    const LoopRef host = loop_of(reader);
    const Tensor tensor = any(s_.describe(reader).reads);
    const auto spread_to = random_.percent(30) ? std::optional(loop_of(reader)) : std::nullopt;
    step("prefetch", [&] { s_.prefetch(host, tensor, random_.between(0, 2), spread_to); });
  }

  void decompose_reduction() {
    const BlockRef chosen = reduction();
    step("decompose_reduction", [&, before = loop_of(chosen)] { s_.decompose_reduction(chosen, before); });
  }

  void rfactor() {
    LoopRef chosen =
        any(filter(s_.get_loops(reduction()), [&](LoopRef l) { return s_.describe(l).is_reduction; }));
    if (random_.percent(50)) chosen = any(split(chosen, {std::nullopt, random_.between(2, 4)}));
    step("rfactor", [&] { s_.rfactor(chosen, random_.pick({0, 0, 1, -1})); });
  }

  void pad_einsum() {
    const BlockRef chosen = block([&](BlockRef b) { return s_.describe(b).pattern == Pattern::Contraction; });
    const auto multiples =
        map(s_.get_loops(chosen), [&](LoopRef) { return random_.pick<int64_t>({1, 2, 2, 3}); });
    step("pad_einsum", [&] { s_.pad_einsum(chosen, multiples); });
  }

  void group_einsum() {
    const BlockRef chosen = block([&](BlockRef b) { return s_.describe(b).pattern == Pattern::Contraction; });
    const auto groups = map(s_.get_loops(chosen), [&](LoopRef loop) {
      return s_.describe(loop).is_reduction ? random_.pick<int64_t>({1, 4})
                                            : random_.pick<int64_t>({0, 2, 3});
    });
    step("group_einsum", [&] { s_.group_einsum(chosen, groups); });
  }

  void decompose_padding() {
    const BlockRef chosen = block([&](BlockRef b) {
      const auto* store = s_.state().find(b).block().body.as<Store>();
      return store != nullptr && store->value->op == Op::IfThenElse;
    });
    step("decompose_padding", [&, before = loop_of(chosen)] { s_.decompose_padding(chosen, before); });
  }

  void apply_rule() {
    const char* rule = random_.pick({"matmul", "window", "reduction", "injective", "injective", "fallback"});
    step("apply_rule", [&, chosen = block()] { s_.apply_rule(rule, chosen); });
  }

  void blockize() {
    step("blockize", [&, chosen = loop()] { s_.blockize(chosen); });
  }

  void tensorize() {
    const BlockRef chosen = block([&](BlockRef b) {
      const Stmt body = s_.state().find(b).block().body;
      const bool copies = body.as<Store>() != nullptr && body.as<Store>()->value->op == Op::Load;
      const std::vector<LoopRef> own = s_.get_loops(b);
      const bool is_even = !own.empty() && s_.describe(own.back()).extent.as_int().value_or(1) % 2 == 0;
      return is_even && (copies || s_.describe(b).reducer == "sum");
    });
    const BlockInfo info = s_.describe(chosen);
    const std::vector<LoopRef> loops = s_.get_loops(chosen);
    if (loops.empty()) return;
    std::string kind = info.reducer.empty() ? "copy" : "total";
    if (info.reducer == "sum" && info.reads.size() == 2) {
      const Shape& weights = info.reads[1].shape();
      kind = weights.size() == 2 && equal({weights[0]}, info.reduction_extents) ? "row" : "dot";
    }
    const std::string name = fmt::format("{}_{}", kind, to_string(info.writes[0].dtype()));
    const LoopRef start = kind == "row" ? tile(loops, 2) : split(loops.back(), {std::nullopt, 2})[1];
    if (random_.percent(70)) return step("tensorize", [&] { s_.tensorize(start, name); });
    BlockRef whole;
    step("blockize", [&] { whole = s_.blockize(start); });
    step("tensorize", [&] { s_.tensorize(whole, name); });
  }

  Schedule& s_;
  Random& random_;
  Tallies& tallies_;
  const std::function<void()>& on_accepted_;
};

}  // namespace

void take_random_steps(Schedule& schedule, Random& random, Tallies& tallies,
                       const std::function<void()>& on_accepted) {
  register_small_intrinsics();
  Stepper(schedule, random, tallies, on_accepted).run();
}

}  // namespace kiln::test
