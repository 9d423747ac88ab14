#include "ir/intrinsic.h"

#include <map>
#include <mutex>

#include "ir/builtin_intrinsics.h"
#include "ir/parser.h"
#include "ir/traverse.h"
#include "support/containers.h"
#include "support/error.h"

namespace kiln {
namespace {

std::shared_ptr<const Intrinsic> make_intrinsic(const std::string& name, const Function& description,
                                                const Function& implementation) {
  const std::vector<Buffer> parameters = description.parameters();
  const std::vector<Buffer> twins = implementation.parameters();
  const auto alike = [](const Buffer& a, const Buffer& b) {
    return a.dtype() == b.dtype() && equal(a.shape(), b.shape());
  };
  if (description.outputs.size() != implementation.outputs.size() ||
      !std::ranges::equal(parameters, twins, alike)) {
    fail("intrinsic '{}': the description and the implementation must have the same parameters", name);
  }
  if (!dims_of(description).empty() || !dims_of(implementation).empty()) {
    fail("intrinsic '{}': its tiles must have constant shapes", name);
  }
  Stmt core = description.body;
  while (const auto* loop = core.as<For>()) {
    if (!is_int(loop->start, 0)) fail("intrinsic '{}': the loops of its description must start at 0", name);
    core = loop->body;
  }
  const auto* block = core.as<Block>();
  if (block == nullptr || !block->init.empty() || !is_true(block->predicate) || description.outputs.empty()) {
    fail("intrinsic '{}': the description must be a loop nest around one block with no init and no predicate",
         name);
  }
  Stmt body = implementation.body;
  for (size_t i = 0; i < twins.size(); ++i) body = replace_buffer(body, twins[i], parameters[i]);
  return std::make_shared<const Intrinsic>(Intrinsic{name, description, body});
}

struct Registry {
  std::mutex mutex;
  std::map<std::string, std::shared_ptr<const Intrinsic>, std::less<>> intrinsics;
};

Registry& registry() {
  static Registry instance;
  return instance;
}

Stmt on_tiles(const Stmt& body, const Expr& call) {
  const std::vector<Buffer> parameters = call->intrinsic().description.parameters();
  return map_elements(fresh_copy(body), [&](Element element) {
    const auto parameter = std::ranges::find(parameters, element.buffer);
    if (parameter == parameters.end()) return element;
    const Expr& origin = call->operands[parameter - parameters.begin()];
    Indices indices = origin->operands;
    const size_t first = indices.size() - element.indices.size();
    for (size_t i = 0; i < element.indices.size(); ++i) {
      indices[first + i] = cast(DType::I64, indices[first + i]) + cast(DType::I64, element.indices[i]);
    }
    return Element{origin->buffer(), indices};
  });
}

}  // namespace

void add_intrinsic(const std::string& name, const Function& description, const Function& implementation) {
  auto intrinsic = make_intrinsic(name, description, implementation);
  const std::scoped_lock lock(registry().mutex);
  registry().intrinsics[name] = std::move(intrinsic);
}

std::shared_ptr<const Intrinsic> find_intrinsic(std::string_view name) {
  const std::scoped_lock lock(registry().mutex);
  auto& all = registry().intrinsics;
  if (const auto found = all.find(name); found != all.end()) return found->second;
  if (const auto text = builtin_intrinsic(name)) {
    const std::vector<Function> parts = parse_functions(*text);
    return all[std::string(name)] = make_intrinsic(std::string(name), parts[0], parts[1]);
  }
  std::vector<std::string_view> names = {kBuiltinIntrinsics};
  for (const auto& [own, intrinsic] : all) {
    if (!builtin_intrinsic(own)) names.emplace_back(own);
  }
  fail("there is no intrinsic '{}'; the registered ones are {}", name, fmt::join(names, ", "));
}

Stmt described(const Expr& call) { return on_tiles(call->intrinsic().description.body, call); }
Stmt implemented(const Expr& call) { return on_tiles(call->intrinsic().implementation, call); }

}  // namespace kiln
