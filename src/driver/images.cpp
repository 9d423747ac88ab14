#include "driver/images.h"

#include "compute/pattern.h"
#include "graph/strided.h"
#include "support/containers.h"
#include "targets/adreno/image_layout.h"

namespace kiln {
namespace {

using adreno::ImageLayout;

/// TVM's authors found float32 filters larger than 1 x 1 about a tenth faster in buffers.
bool wants_weights_in_image(const Stage& stage, const Buffer& weights) {
  return !(weights.dtype() == DType::F32 && pattern_of(stage) == Pattern::Contraction &&
           slides(stage, factors_of(stage).value().first));
}

/// The nodes of the calls that write or read each buffer.
BufferMap<std::vector<std::string>> find_users(const Plan& plan) {
  BufferMap<std::vector<std::string>> users;
  for (const Call& call : plan.calls) {
    for (const Buffer& buffer : concatenated(call.inputs, call.outputs)) append(users[buffer], call.origins);
  }
  return users;
}

BufferMap<ImageLayout> choose_layouts(const Plan& plan, const TargetInfo& target, Tuning& tuning) {
  const BufferMap<std::vector<std::string>> users = find_users(plan);
  const auto takes_image = [&](std::string_view kind, const Stage& stage, const Buffer& buffer, bool wanted) {
    return tuning.choose(kind, stage, users.at(buffer), {wanted ? 1 : 0, wanted ? 0 : 1}) == 1;
  };
  // An image's sides are needed when a run begins.
  std::vector<Expr> early;
  for (const Port& input : plan.inputs) append(early, filter(input.buffer.shape(), is_dim));
  const auto is_early = [&](const Expr& dim) { return uses(early, dim); };

  BufferMap<ImageLayout> layouts;
  BufferSet plain = plan.pinned;
  for (const Call& call : plan.calls) {
    for (const Stage& stage : call.group.stages) {
      for (const Buffer& input : stage.inputs()) {
        if (!plan.constants.contains(input) || !factors_of(stage)) continue;
        const auto layout = adreno::choose_image_layout(input, false, target);
        if (layout && takes_image("weights_image", stage, input, wants_weights_in_image(stage, input))) {
          layouts.emplace(input, *layout);
        }
      }
    }
    for (size_t i = 0; i < call.outputs.size(); ++i) {
      const Buffer& output = call.outputs[i];
      const auto layout = adreno::choose_image_layout(output, true, target);
      const auto writes_it = [&](const Choice& choice) {
        const Function& function = plan.kernels[choice.kernel].function;
        return adreno::channel_axis(function.outputs[i]) == layout->axis &&
               adreno::writes_whole_texels(function, function.outputs[i]);
      };
      const bool suits = layout && !plan.pinned.contains(output) &&
                         std::ranges::all_of(variables_of(element_count(output.shape())), is_early) &&
                         std::ranges::all_of(call.choices, writes_it);
      if (suits && takes_image("image", call.group.stages.back(), output, true)) {
        layouts.emplace(output, *layout);
      } else {
        plain.insert(output);
      }
    }
  }
  std::erase_if(layouts, [&](const auto& entry) { return plain.contains(entry.first); });
  return layouts;
}

Kernel with_images(Kernel kernel, const std::vector<std::optional<ImageLayout>>& layouts, int version) {
  if (version > 1) kernel.function.name = kernel.name += fmt::format("_v{}", version);
  const std::vector<Buffer> parameters = kernel.function.parameters();
  for (size_t i = 0; i < layouts.size(); ++i) {
    if (layouts[i]) kernel.function = adreno::with_image(kernel.function, parameters[i], *layouts[i]);
  }
  return kernel;
}

/// What the rules have left between two launches of one kernel.
void keep_temporaries_in_images(Kernel& kernel, const TargetInfo& target) {
  if (contains(kernel.rules, "manual")) return;
  for (const Stmt& stmt : statements_of(kernel.function.body)) {
    const auto* alloc = stmt.as<Alloc>();
    if (alloc == nullptr || !static_shape(alloc->buffer.shape())) continue;
    const auto layout = adreno::choose_image_layout(alloc->buffer, true, target);
    if (layout && adreno::writes_whole_texels(kernel.function, alloc->buffer)) {
      kernel.function = adreno::with_image(kernel.function, alloc->buffer, *layout);
    }
  }
}

}  // namespace

void keep_in_images(Plan& plan, const TargetInfo& target, Tuning& tuning) {
  const BufferMap<ImageLayout> layouts = choose_layouts(plan, target, tuning);
  BufferSet packed;
  // Calls that shared a kernel still do, if their tensors lie alike.
  std::vector<Kernel> kernels;
  std::map<std::pair<size_t, std::vector<std::optional<ImageLayout>>>, size_t> versions;
  std::map<size_t, int> counts;
  for (Call& call : plan.calls) {
    std::vector<std::optional<ImageLayout>> own;
    for (auto* buffers : {&call.inputs, &call.outputs}) {
      for (Buffer& buffer : *buffers) {
        const auto& layout =
            own.emplace_back(layouts.contains(buffer) ? std::optional(layouts.at(buffer)) : std::nullopt);
        if (!layout) continue;
        if (plan.constants.contains(buffer) && packed.insert(buffer).second) {
          plan.constants.at(buffer) = evaluate_strided(layout->packing(buffer), plan.constants).value();
        }
        buffer = layout->apply(buffer);
      }
    }
    for (Choice& choice : call.choices) {
      const auto [version, is_new] = versions.try_emplace({choice.kernel, own}, kernels.size());
      if (is_new) kernels.push_back(with_images(plan.kernels[choice.kernel], own, ++counts[choice.kernel]));
      choice.kernel = version->second;
    }
  }
  for (Kernel& kernel : kernels) keep_temporaries_in_images(kernel, target);
  plan.kernels = std::move(kernels);
}

}  // namespace kiln
