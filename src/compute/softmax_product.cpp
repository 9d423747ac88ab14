// Recognises a softmax between two products, however the model wrote it. The maps between the products are
// inlined into one formula for a weight, which is then taken apart from the outside: the normalising, the
// exponential and its shift, the logit, and last the two reductions along the keys.
#include "compute/softmax_product.h"

#include "arith/analyzer.h"
#include "arith/simplify.h"
#include "support/containers.h"

namespace kiln {
namespace {

class Matcher {
 public:
  Matcher(const Attention& attention, std::span<const Stage> stages)
      : scores_(attention.scores.stage),
        mix_(attention.mix),
        analyzer_(concatenated(mix_.stage.all_axes(), scores_.reduce_axes())) {
    for (const Stage& stage : stages.first(attention.mix_at)) {
      const auto is_between = [&](const Buffer& input) { return writers_.contains(input); };
      if (!writers_.empty() && std::ranges::none_of(stage.inputs(), is_between)) continue;
      for (const Buffer& output : stage.outputs) writers_.emplace(output, &stage);
    }
  }

  std::optional<SoftmaxProduct> run() && {
    // Products may be summed in float16, but a softmax never is.
    const auto widened = [](DType dtype) { return dtype == DType::F16 ? DType::F32 : dtype; };
    const DType type = widened(scores_.output().dtype());
    const auto has_one_plain_result = [&](const auto& entry) {
      return entry.second->is_definition() && entry.second->outputs.size() == 1;
    };
    if (mix_.columns().empty() || mix_.stage.reduce_axes().size() != 1 ||
        widened(mix_.stage.output().dtype()) != type ||
        !std::ranges::all_of(writers_, has_one_plain_result) || reads_between(mix_.right.value)) {
      return std::nullopt;
    }
    found_ = {.axes = mix_.stage.axes,
              .queries = mix_.rows().empty() ? Axis{make_var("query"), int_constant(DType::I64, 1)}
                                             : mix_.rows().back(),
              .columns = mix_.columns().back(),
              .keys = mix_.stage.reduce_axes()[0],
              .depth = scores_.reduce_axes(),
              .value = mix_.right.value,
              .score = make_var("score", {scores_.output().dtype()}),
              .greatest = make_var("greatest", {type}),
              .total = make_var("total", {type}),
              .exponential = make_var("exponential", {type}),
              .weight_type = type};
    for (const auto& [buffer, writer] : writers_) found_.between.insert(buffer);
    return match_weight(written_out(mix_.left.value)) && match_logit() && match_reductions()
               ? std::optional(std::move(found_))
               : std::nullopt;
  }

 private:
  bool reads_between(const Expr& value) const {
    return std::ranges::any_of(loads_of(value),
                               [&](const Expr& load) { return writers_.contains(load->buffer()); });
  }

  bool varies_by_key(const Expr& value) const { return uses(value, found_.keys.var); }

  /// With the maps between the products inlined, and indices in one form.
  Expr written_out(const Expr& value) {
    return rewrite(value, [&](const Expr& node) {
      if (node->op != Op::Load) return node;
      const Indices at = map(node->operands, [&](const Expr& index) { return analyzer_.simplify(index); });
      const auto writer = writers_.find(node->buffer());
      const bool is_inlined = writer != writers_.end() && writer->second->is_map();
      return is_inlined ? written_out(writer->second->value_at(at)) : node->buffer()(at);
    });
  }

  /// An exponential, times or divided by what is the same for the whole row.
  bool match_weight(const Expr& weight) {
    if (weight->op == Op::Cast && is_float(weight.dtype()) && size_of(weight.dtype()) > 1) {
      if (size_of(weight.dtype()) == 2) found_.weight_type = weight.dtype();
      return match_weight(weight->operands[0]);
    }
    // PyTorch gives zeros for a row that sees nothing. One weight is NaN only if all are.
    if (weight->op == Op::Select) {
      const Expr& plain = weight->operands[2];
      const Expr zero = constant(weight.dtype(), 0);
      if (!equal(weight, select(make(Op::Ne, {plain, plain}), zero, plain)) || !match_weight(plain))
        return false;
      found_.zeroes_faulty_rows = true;
      return true;
    }
    if ((weight->op != Op::Mul && weight->op != Op::Div) || weight->type != found_.total->type) return false;
    exponential_ = weight->operands[0];
    const Expr& factor = weight->operands[1];
    if (exponential_->op != Op::Exp || exponential_->operands[0]->op != Op::Sub) return false;
    logit_ = exponential_->operands[0]->operands[0];
    found_.shift = exponential_->operands[0]->operands[1];
    found_.weight = make(weight->op, {found_.exponential, factor});
    return !varies_by_key(found_.shift) && !varies_by_key(factor);
  }

  bool match_logit() {
    const auto reads =
        filter(loads_of(logit_), [&](const Expr& load) { return writers_.contains(load->buffer()); });
    if (reads.size() != 1 || reads[0]->buffer() != scores_.output()) return false;
    found_.logit =
        rewrite(logit_, [&](const Expr& node) { return equal(node, reads[0]) ? found_.score : node; });
    bool is_guarded = false;
    walk(found_.logit,
         [&](const Expr& node) { is_guarded |= node->op == Op::IfThenElse && uses(node, found_.score); });

    const Contraction product = match_contraction(scores_).value();
    const Substitution at = pair_up(vars_of(scores_.axes), reads[0]->operands);
    found_.query = written_out(substitute(product.left.value, at));
    found_.key = written_out(substitute(product.right.value, at));
    if (varies_by_key(found_.query)) std::swap(found_.query, found_.key);
    return !is_guarded && !varies_by_key(found_.query) && !uses(found_.key, found_.queries.var) &&
           (uses(found_.query, found_.queries.var) || !is_real(found_.queries)) && varies_by_key(found_.key);
  }

  /// The variable for a reduction's result, if it is one of the two that a softmax has. Otherwise the load.
  Expr named(const Expr& load) {
    const Stage& stage = *writers_.at(load->buffer());
    const std::vector<Axis>& steps = stage.reduce_axes();
    if (steps.size() != 1 || !can_prove_equal(steps[0].extent, found_.keys.extent)) return load;
    Substitution at = pair_up(vars_of(stage.axes), load->operands);
    at.emplace(steps[0].var, found_.keys.var);
    const Expr term = written_out(substitute(stage.value(), at));
    const std::optional<Op> op = stage.reduction().reducer->simple_op();
    if (op == Op::Max && equal(term, logit_)) return found_.greatest;
    return op == Op::Add && equal(term, exponential_) ? found_.total : load;
  }

  bool match_reductions() {
    for (Expr* const formula : {&found_.shift, &found_.weight}) {
      *formula = rewrite(*formula, [&](const Expr& node) {
        return node->op == Op::Load && writers_.contains(node->buffer()) ? named(node) : node;
      });
      if (reads_between(*formula)) return false;
    }
    const bool is_plain = equal(found_.weight, found_.exponential / found_.total) ||
                          equal(found_.weight, found_.exponential * (1 / found_.total));
    return uses(found_.shift, found_.greatest) && (is_plain || !found_.zeroes_faulty_rows);
  }

  const Stage& scores_;
  const Contraction& mix_;
  Analyzer analyzer_;
  /// The scores, and all that follows from them before the second product.
  BufferMap<const Stage*> writers_;

  SoftmaxProduct found_;
  Expr logit_;
  Expr exponential_;
};

}  // namespace

std::optional<SoftmaxProduct> match_softmax_product(const Attention& attention,
                                                    std::span<const Stage> stages) {
  return Matcher(attention, stages).run();
}

}  // namespace kiln
