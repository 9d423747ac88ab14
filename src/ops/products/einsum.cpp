// Einsum as a sequence of ordinary contractions. Each takes the pair of operands whose product is smallest at
// typical sizes, and sums over the labels that nothing else needs:
//
//     ij,jk,k->i      ->      t[j] = sum over k of b[j, k] * c[k];   y[i] = sum over j of a[i, j] * t[j]
#include "ops/products/einsum.h"

#include <map>

#include "arith/typical.h"
#include "ops/check.h"
#include "ops/elementwise/broadcast.h"
#include "ops/elementwise/elementwise.h"
#include "support/containers.h"

namespace kiln::ops {
namespace {

// A letter, or for an axis of the ellipsis its place from the right: -1, -2 and so on.
using Label = int;
using Labels = std::vector<Label>;

constexpr std::string_view kEllipsis = "...";

struct Operand {
  Tensor tensor;
  Labels labels;
};

Labels letters_of(std::string_view text) {
  return map(text, [&](char letter) -> Label {
    const bool is_letter = (letter >= 'a' && letter <= 'z') || (letter >= 'A' && letter <= 'Z');
    if (!is_letter) fail("the equation may have only letters where it has '{}'", text);
    return static_cast<unsigned char>(letter);
  });
}

Labels parse_term(std::string_view term, int64_t ellipsis_rank) {
  const size_t dots = term.find(kEllipsis);
  Labels labels = letters_of(term.substr(0, dots));
  if (dots == std::string_view::npos) return labels;
  for (int64_t place = -ellipsis_rank; place < 0; ++place) labels.push_back(static_cast<Label>(place));
  return concatenated(labels, letters_of(term.substr(dots + kEllipsis.size())));
}

std::vector<Operand> parse_operands(std::string_view text, const std::vector<Tensor>& tensors) {
  if (const auto terms = std::ranges::count(text, ',') + 1; terms != std::ssize(tensors)) {
    fail("the equation has terms for {} operands, but there are {}", terms, tensors.size());
  }
  return map(tensors, [&](const Tensor& tensor) {
    const std::string_view term = text.substr(0, text.find(','));
    text.remove_prefix(std::min(term.size() + 1, text.size()));
    const Labels labels = parse_term(term, std::ssize(tensor.shape()) - std::ssize(parse_term(term, 0)));
    if (labels.size() != tensor.rank()) {
      fail("the term '{}' does not fit the shape {}", term, describe(tensor.shape()));
    }
    return Operand{widen(tensor), labels};
  });
}

Labels labels_of(const std::vector<Operand>& operands) {
  Labels all;
  for (const Operand& operand : operands) append(all, operand.labels);
  return all;
}

Labels implicit_result(const Labels& all) {
  Labels result;
  for (const Label label : all) {
    if (label < 0 || std::ranges::count(all, label) == 1) append_unique(result, label);
  }
  std::ranges::sort(result);
  return result;
}

Labels parse_result(std::string_view term, const Labels& all) {
  const Labels result = parse_term(term, all.empty() ? 0 : -std::ranges::min(all));
  for (const Label label : result) {
    if (!contains(all, label) || std::ranges::count(result, label) > 1) {
      fail("the result '{}' must name axes of the operands, each once", term);
    }
  }
  return result;
}

class Contractor {
 public:
  Contractor(std::vector<Operand> operands, Labels result)
      : operands_(std::move(operands)), result_(std::move(result)) {
    for (const Operand& operand : operands_) note_extents(operand);
  }

  Tensor run() && {
    // An axis that only one operand has is cheapest to sum before any product.
    for (size_t i = 0; i < operands_.size() && operands_.size() > 1; ++i) {
      const Labels kept = needed_after({i});
      if (kept != operands_[i].labels) operands_[i] = contract({operands_[i]}, kept);
    }
    while (operands_.size() > 2) {
      const auto [first, second] = cheapest_pair();
      operands_[first] = contract({operands_[first], operands_[second]}, needed_after({first, second}));
      operands_.erase(operands_.begin() + static_cast<ptrdiff_t>(second));
    }
    return contract(operands_, result_).tensor;
  }

 private:
  void note_extents(const Operand& operand) {
    const Shape& shape = operand.tensor.shape();
    std::map<Label, Expr> own;
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      const Label label = operand.labels[axis];
      require(own.emplace(label, shape[axis]).first->second == shape[axis],
              "the axes of a diagonal of the shape {} differ in length", shape);
      Expr& common = extents_.emplace(label, 1).first->second;
      common = broadcast_shapes({common}, {shape[axis]})[0];
    }
  }

  Shape shape_of(const Labels& labels) const {
    return map(labels, [&](Label label) { return extents_.at(label); });
  }

  /// The labels of some operands that the result or another operand has too.
  Labels needed_after(const std::vector<size_t>& taken) const {
    Labels elsewhere = result_;
    for (size_t i = 0; i < operands_.size(); ++i) {
      if (!contains(taken, i)) append(elsewhere, operands_[i].labels);
    }
    Labels needed;
    for (const size_t i : taken) {
      for (const Label label : operands_[i].labels) {
        if (contains(elsewhere, label)) append_unique(needed, label);
      }
    }
    return needed;
  }

  /// The two operands whose product is smallest.
  std::pair<size_t, size_t> cheapest_pair() const {
    std::map<double, std::pair<size_t, size_t>> by_size;
    for (size_t second = 1; second < operands_.size(); ++second) {
      for (size_t first = 0; first < second; ++first) {
        double size = 1;
        for (const Expr& extent : shape_of(needed_after({first, second}))) {
          size *= static_cast<double>(typical(extent));
        }
        by_size.emplace(size, std::pair(first, second));
      }
    }
    return by_size.begin()->second;
  }

  /// Multiplies one or two operands, and sums over the labels that are not kept.
  Operand contract(const std::vector<Operand>& factors, const Labels& kept) const {
    const auto element = [&](const Indices& at) {
      std::map<Label, Expr> index;
      for (size_t axis = 0; axis < kept.size(); ++axis) index[kept[axis]] = at[axis];
      std::vector<Expr> summed;
      for (const Label label : labels_of(factors)) {
        if (index.contains(label)) continue;
        index[label] =
            summed.emplace_back(reduce_axis(extents_.at(label), fmt::format("k{}", summed.size())));
      }
      const auto values = map(factors, [&](const Operand& factor) {
        return read_broadcast(factor.tensor, shape_of(factor.labels),
                              map(factor.labels, [&](Label label) { return index.at(label); }));
      });
      return sum(values.size() == 1 ? values[0] : values[0] * values[1], summed);
    };
    return {compute(shape_of(kept), element, "einsum"), kept};
  }

  std::vector<Operand> operands_;
  Labels result_;
  std::map<Label, Expr> extents_;
};

}  // namespace

Tensor einsum(std::string_view equation, const std::vector<Tensor>& operands) {
  check_same_type(operands);
  std::string text(equation);
  std::erase(text, ' ');
  const size_t arrow = text.find("->");
  const std::vector<Operand> labelled = parse_operands(text.substr(0, arrow), operands);
  const Labels all = labels_of(labelled);
  const Labels result =
      arrow == std::string::npos ? implicit_result(all) : parse_result(text.substr(arrow + 2), all);
  return cast(Contractor(labelled, result).run(), operands.front().dtype());
}

}  // namespace kiln::ops
