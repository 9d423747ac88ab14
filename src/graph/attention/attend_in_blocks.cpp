#include "graph/attention/attend_in_blocks.h"

#include "arith/access.h"
#include "compute/pattern.h"
#include "graph/attention/forms.h"
#include "support/containers.h"

namespace kiln {
namespace {

/// The CPU's forms compute in float32, and read keys and values straight from memory, with the values
/// contiguous along their columns.
bool has_plain_operands(const SoftmaxProduct& attention) {
  const auto stored = [](const Expr& operand) {
    return is_cast_of_half(operand) ? operand->operands[0] : operand;
  };
  const Expr value = stored(attention.value);
  if (attention.score.dtype() != DType::F32 || attention.weight_type != DType::F32 ||
      attention.value.dtype() != DType::F32 || stored(attention.key)->op != Op::Load ||
      value->op != Op::Load) {
    return false;
  }
  Analyzer analyzer(concatenated(attention.axes, {attention.keys}));
  const auto stride =
      stride_along(address_of(value->buffer(), value->operands, analyzer), attention.columns.var);
  return stride && (*stride - 1).is_zero() && equal(attention.columns.var, attention.axes.back().var);
}

std::vector<Stage> in_blocks(const SoftmaxProduct& attention, const Stage& mix, const TargetInfo& target,
                             NameSize name_size) {
  if (is_int(attention.keys.extent, 0) ||
      uses({attention.query, attention.key, attention.logit, attention.shift, attention.weight},
           attention.columns.var)) {
    return {};
  }
  if (target.is_gpu) return attend_in_tiles(attention, mix, target);
  if (!has_plain_operands(attention)) return {};
  const auto form = is_real(attention.queries) ? attend_in_strips : attend_with_one_query;
  return form(attention, mix, target.vector_bytes / size_of(DType::F32), name_size);
}

}  // namespace

void attend_in_blocks(Group& group, const TargetInfo& target, NameSize name_size) {
  const std::span<const Stage> stages(std::ranges::find_if(group.stages, is_anchor), group.stages.end());
  const auto found = stages.empty() ? std::nullopt : match_attention(stages);
  const auto attention = found ? match_softmax_product(*found, stages) : std::nullopt;
  if (!attention) return;

  const auto is_between = [&](const Buffer& tensor) { return attention->between.contains(tensor); };
  const auto reads_between = [&](const Stage& stage) {
    return std::ranges::any_of(stage.inputs(), is_between);
  };
  const Stage& mix = stages[found->mix_at];
  if (std::ranges::any_of(group.results, is_between) ||
      std::ranges::any_of(stages.subspan(found->mix_at + 1), reads_between)) {
    return;
  }
  const std::vector<Stage> blocked = in_blocks(*attention, mix, target, name_size);
  if (blocked.empty()) return;

  std::vector<Stage> rewritten;
  for (const Stage& stage : group.stages) {
    if (&stage == &mix) {
      append(rewritten, blocked);
    } else if (!is_between(stage.output())) {
      rewritten.push_back(stage);
    }
  }
  group.stages = std::move(rewritten);
}

}  // namespace kiln
