#pragma once

#include <functional>
#include <set>

#include "graph/graph.h"

namespace kiln {

// The graph passes, which driver/optimize.cpp runs in order. Each matches what stages compute, never which
// operator they came from. Throughout, a "product" is a contraction: a sum of products, such as a matmul or a
// convolution, which `match_contraction` takes apart.

/// Turns reshapes, transposes, slices and broadcasts into index changes in the maps that read them.
void inline_views_into_maps(Graph& graph);

/// The same for every reader, where the reader's addresses stay linear. This comes after layouts are chosen.
void inline_views(Graph& graph);

/// Where broadcasting has left an extent that is either of two, and the graph's requirements decide which,
/// takes that one.
void settle_extents(Graph& graph);

/// Leaves of each of these outputs only the last position along axis 1.
void keep_last_positions(Graph& graph, const std::set<std::string>& outputs);

/// Where a tensor is read at one position only, as a classifier reads one token, computes only that.
void compute_single_positions(Graph& graph);

/// Makes the readers of a quantised tensor dequantise it themselves, so that it passes between them as bytes.
void inline_dequantizing(Graph& graph);

/// Quantises the parts of a concatenation, instead of the whole.
void quantize_before_joining(Graph& graph);

/// Looks up in a table the maps that make one byte of another by much arithmetic.
void tabulate_byte_functions(Graph& graph);

/// Makes whatever reads a quantised or float16 weight decode it, so that it stays small.
void inline_decoding(Graph& graph);

/// Makes sums of products read float16 tensors themselves, instead of widened copies. Without `everywhere`,
/// only those of attention do, and only for their keys and values.
void keep_halves(Graph& graph, bool everywhere);

/// Makes a float32 quotient or square root exact where a floor, a cast to integers or a comparison would
/// magnify its last digit. It is for devices that may round them wrongly.
void round_exactly(Graph& graph);

/// Chooses the order of each tensor's dimensions in memory. The axes of a stage's weights go last, which
/// makes convolutions channels-last, and every other stage follows its input.
void choose_layouts(Graph& graph);

/// Where a convolution or a pool finds its input with the channels anywhere but last, as in a model's own
/// input, adds a copy that has them last. This follows `inline_views`, which would undo it.
void put_channels_last(Graph& graph);

// Exporters write a norm over groups of channels as a reshape to [batch, group, rest], reductions over the
// rest, and a reshape back. The next two leave it with whole vectors of channels, and no division.

/// Where a reduction runs along an axis that a view has made of several, gives that view, and all that
/// follows from it, those axes again. This comes before layouts are chosen.
void unflatten_axes(Graph& graph);

/// Takes a long reduction over groups of neighbouring channels for each channel first. What is known for each
/// group is spread over its channels once, and not looked up at every place.
void work_by_channel(Graph& graph);

/// Multiplies by a constant's reciprocal where the quotient goes on only into an exponential or an error
/// function, as attention's scores and a GELU's argument do. Those are approximate anyway, and a division
/// takes as long as they do.
void scale_by_reciprocals(Graph& graph);

/// Takes apart the convolutions that would mostly multiply padding, and leaves those products out.
void skip_padding(Graph& graph);

struct WinogradLimits {
  /// Of a tile of outputs; 0 for no Winograd at all.
  int64_t largest_side = 0;
  /// If not, only 3 x 3 windows with unit strides are taken.
  bool takes_any_window = false;
};

/// Rewrites convolutions with constant filters as Winograd's transforms and matrix products, under a guard
/// that leaves to the direct form the tiles whose data would cost too many digits. `choose` takes one of the
/// tiles that a stage could have, which are fastest first. A tile's sides are the digits of its number: 43 is
/// 4 x 3 outputs, and 0 is the direct form.
void apply_winograd(Graph& graph, const WinogradLimits& limits,
                    FunctionRef<int64_t(const Stage&, const std::vector<int64_t>&)> choose);

/// Lays constant weights out as panels, [N / width][K][width], in the order that their kernel reads them.
/// `panel_width` gives the width that the target wants for a stage. With `inputs_too`, filters that are known
/// only at run time become one panel.
void pack_weights(Graph& graph, FunctionRef<int64_t(const Stage&)> panel_width, bool inputs_too);

/// Makes a gather read its table from the panels, where that is a product's weights too.
void gather_from_panels(Graph& graph);

/// Stores constants of fewer than 8 bits several to a byte.
void pack_codes(Graph& graph);

/// Takes each reduction in up to `parts_for` parts, which are results of their own until they are combined.
/// Returns the results of the products among those.
BufferSet split_reductions(Graph& graph, FunctionRef<int64_t(const Stage&)> parts_for);

/// Computes all that depends on constants alone.
void fold_constants(Graph& graph);

/// Makes one product of those for a gate and what it gates, or for queries and narrower keys and values. This
/// comes once their weights are packed and folded.
void join_products(Graph& graph);

}  // namespace kiln
