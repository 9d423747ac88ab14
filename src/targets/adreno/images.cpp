#include "targets/adreno/images.h"

#include "arith/access.h"
#include "compute/pattern.h"
#include "graph/passes/strided.h"
#include "ir/printer.h"
#include "schedule/state.h"
#include "support/containers.h"
#include "support/error.h"
#include "targets/adreno/image_layout.h"

namespace kiln::adreno {
namespace {

/// TVM's authors found float32 filters larger than 1 x 1 about a tenth faster in buffers.
bool wants_weights_in_image(const Contraction& product, const Buffer& weights) {
  const bool is_dense_filter = product.pattern() == Pattern::Contraction && !product.window.empty();
  return weights.dtype() != DType::F32 || !is_dense_filter;
}

/// The nodes of the calls that write or read each buffer.
BufferMap<std::vector<std::string>> find_users(const Plan& plan) {
  BufferMap<std::vector<std::string>> users;
  for (const Call& call : plan.calls) {
    for (const Buffer& buffer : concatenated(call.inputs, call.outputs)) append(users[buffer], call.origins);
  }
  return users;
}

/// What windows slide over, and the left operands of products, whose rules give neighbouring rows to
/// neighbouring threads.
BufferSet find_read_by_pixel(const Plan& plan) {
  BufferSet tensors;
  for (const Call& call : plan.calls) {
    for (const Stage& stage : call.group.stages | std::views::reverse) {
      const Pattern pattern = pattern_of(stage);
      if (pattern == Pattern::Contraction && !stage.output()->is_fallback) {
        tensors.insert(match_contraction(stage).value().left.buffer());
      } else if (pattern == Pattern::Window || (is_padding(stage) && tensors.contains(stage.output()))) {
        for (const Buffer& input : stage.inputs()) tensors.insert(input);
      }
    }
  }
  return tensors;
}

/// Of the buffers that are to be images, those that some launch has no room for. The earlier ones stay.
std::vector<Buffer> images_beyond_limits(const Function& function, FunctionRef<bool(const Buffer&)> is_chosen,
                                         const TargetInfo& target) {
  std::vector<Buffer> excess;
  const auto keep_first = [&](const std::vector<Buffer>& used, int room) {
    // What is an image already cannot give way.
    room -= static_cast<int>(std::ranges::count_if(used, is_texture));
    for (const Buffer& buffer : used) {
      if (is_chosen(buffer) && !contains(excess, buffer) && room-- <= 0) excess.push_back(buffer);
    }
  };
  for (const Stmt& launch : statements_of(function.body)) {
    keep_first(buffers_read(launch), target.max_read_images);
    keep_first(buffers_written(launch), target.max_written_images);
  }
  return excess;
}

/// One pass is enough, since a tensor that stays a buffer only leaves its other kernels more room.
void keep_within_limits(BufferMap<ImageLayout>& layouts, const Plan& plan, const TargetInfo& target) {
  for (const Call& call : plan.calls) {
    const std::vector<Buffer> arguments = concatenated(call.inputs, call.outputs);
    for (const Dispatch& dispatch : call.dispatches) {
      const Function& function = plan.kernels[dispatch.kernel].function;
      BufferMap<Buffer> passed;
      for (size_t i = 0; const Buffer& parameter : function.parameters())
        passed.emplace(parameter, arguments[i++]);
      const auto is_chosen = [&](const Buffer& buffer) {
        return passed.contains(buffer) && layouts.contains(passed.at(buffer));
      };
      for (const Buffer& parameter : images_beyond_limits(function, is_chosen, target)) {
        layouts.erase(passed.at(parameter));
      }
    }
  }
}

BufferMap<ImageLayout> choose_images(const Plan& plan, const TargetInfo& target, ChooseForStage choose) {
  const BufferMap<std::vector<std::string>> users = find_users(plan);
  const auto takes_image = [&](std::string_view kind, const Stage& stage, const Buffer& buffer, bool wanted) {
    return choose(kind, stage, users.at(buffer), {wanted ? 1 : 0, wanted ? 0 : 1}) == 1;
  };
  // An image is allocated when a run begins, so its sides may depend only on the inputs' dimensions.
  std::vector<Expr> early;
  for (const Port& input : plan.inputs) append(early, filter(input.buffer.shape(), is_dim));
  const auto is_early = [&](const Expr& dim) { return uses(early, dim); };

  const BufferSet by_pixel = find_read_by_pixel(plan);
  BufferMap<ImageLayout> layouts;
  BufferSet plain = plan.pinned;
  for (const Call& call : plan.calls) {
    for (const Stage& stage : call.group.stages) {
      const auto product = match_contraction(stage);
      if (!product) continue;
      for (const Buffer& input : {product->left.buffer(), product->right.buffer()}) {
        if (!plan.constants.contains(input)) continue;
        const auto layout = choose_image_layout(input, ImageUse::Weights, target);
        if (layout && takes_image("weights_image", stage, input, wants_weights_in_image(*product, input))) {
          layouts.emplace(input, *layout);
        }
      }
    }
    for (size_t i = 0; i < call.outputs.size(); ++i) {
      const Buffer& output = call.outputs[i];
      const auto layout = choose_image_layout(
          output, by_pixel.contains(output) ? ImageUse::ByPixel : ImageUse::ByChannel, target);
      const auto writes_it = [&](const Dispatch& dispatch) {
        const Function& function = plan.kernels[dispatch.kernel].function;
        return channel_axis(function.outputs[i]) == layout->axis &&
               writes_whole_texels(function, function.outputs[i]);
      };
      const bool suits = layout && !plan.pinned.contains(output) &&
                         std::ranges::all_of(variables_of(element_count(output.shape())), is_early) &&
                         std::ranges::all_of(call.dispatches, writes_it);
      if (suits && takes_image("image", call.group.stages.back(), output, true)) {
        layouts.emplace(output, *layout);
      } else {
        plain.insert(output);
      }
    }
  }
  std::erase_if(layouts, [&](const auto& entry) { return plain.contains(entry.first); });
  keep_within_limits(layouts, plan, target);
  return layouts;
}

void move_to_image(Kernel& kernel, const Buffer& tensor, const ImageLayout& layout) {
  kernel.function = with_image(kernel.function, tensor, layout);
  const Buffer image = layout.apply(tensor);
  add_note(kernel.schedule, fmt::format("image: {} as {} {}", quote_name(tensor.name()),
                                        to_string(image.shape()), to_string(image->scope)));
}

/// A copy of the kernel in which the parameters that have a layout are images. Each version after the first
/// gets a name of its own.
Kernel with_images(Kernel kernel, const std::vector<std::optional<ImageLayout>>& layouts, int version) {
  if (version > 1) kernel.function.name = kernel.name += fmt::format("_v{}", version);
  const std::vector<Buffer> parameters = kernel.function.parameters();
  for (size_t i = 0; i < layouts.size(); ++i) {
    if (layouts[i]) move_to_image(kernel, parameters[i], *layouts[i]);
  }
  return kernel;
}

/// Moves to images the temporaries that pass between two launches of one kernel. A schedule that a user wrote
/// chooses its own scopes.
void keep_temporaries_in_images(Kernel& kernel, const TargetInfo& target) {
  if (kernel.is_manual) return;
  for (const Stmt& stmt : statements_of(kernel.function.body)) {
    const auto* alloc = stmt.as<Alloc>();
    if (alloc == nullptr || !static_shape(alloc->buffer.shape())) continue;
    const auto layout = choose_image_layout(alloc->buffer, ImageUse::ByChannel, target);
    const auto is_it = [&](const Buffer& buffer) { return buffer == alloc->buffer; };
    if (layout && writes_whole_texels(kernel.function, alloc->buffer) &&
        images_beyond_limits(kernel.function, is_it, target).empty()) {
      move_to_image(kernel, alloc->buffer, *layout);
    }
  }
}

}  // namespace

void keep_in_images(Plan& plan, const TargetInfo& target, ChooseForStage choose) {
  const BufferMap<ImageLayout> layouts = choose_images(plan, target, choose);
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
    for (Buffer& tensor : call.allocations) {
      if (layouts.contains(tensor)) tensor = layouts.at(tensor).apply(tensor);
    }
    for (Dispatch& dispatch : call.dispatches) {
      const auto [version, is_new] = versions.try_emplace({dispatch.kernel, own}, kernels.size());
      if (is_new) {
        kernels.push_back(with_images(plan.kernels[dispatch.kernel], own, ++counts[dispatch.kernel]));
      }
      dispatch.kernel = version->second;
    }
  }
  for (Kernel& kernel : kernels) keep_temporaries_in_images(kernel, target);
  plan.kernels = std::move(kernels);
}

void check_image_counts(const std::vector<Buffer>& read, const std::vector<Buffer>& written,
                        const TargetInfo& target) {
  const auto reads = std::ranges::count_if(read, is_texture);
  const auto writes = std::ranges::count_if(written, is_texture);
  if (reads <= target.max_read_images && writes <= target.max_written_images) return;
  fail(
      "it reads {} textures and writes {}, but the target has max_read_images={},max_written_images={}\n"
      "  hint: leave some in the scope global",
      reads, writes, target.max_read_images, target.max_written_images);
}

}  // namespace kiln::adreno
