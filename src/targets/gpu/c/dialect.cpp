#include "targets/gpu/c/dialect.h"

#include "support/containers.h"
#include "support/error.h"

namespace kiln::gpu {

std::string Dialect::read_texel(const Buffer&, const std::string&, const std::string&, const std::string&) {
  KILN_UNREACHABLE();
}

std::string Dialect::write_texel(const Buffer&, const std::string&, const std::string&, const std::string&,
                                 const std::string&) {
  KILN_UNREACHABLE();
}

std::string Dialect::copy_async(const Place&, const Place&, const std::string&) { KILN_UNREACHABLE(); }

std::string Dialect::await_copies(int64_t) { KILN_UNREACHABLE(); }

std::string Dialect::collective(Op op, Type, const std::vector<std::string>&) {
  fail("this target has no '{}'; it needs an NVIDIA GPU", traits(op).name);
}

std::string Dialect::dot(DType, const std::string&, const std::string&) {
  fail("this target has no 'dot' of bytes; only OpenCL has");
}

std::string Dialect::define(const std::string& result, const std::string& name, const std::string& parameters,
                            const std::string& value) {
  need(fmt::format("{} {} {}({}) {{\n  return {};\n}}\n", function_qualifier(), result, name, parameters,
                   value));
  return name;
}

void Dialect::need(std::string_view definition) { append_unique(definitions_, std::string(definition)); }

std::string join_sources(const std::vector<KernelSource>& sources) {
  std::vector<std::string> parts;
  for (const KernelSource& source : sources) {
    for (const std::string& definition : source.definitions) append_unique(parts, definition);
  }
  append(parts, map(sources, &KernelSource::kernel));
  return fmt::format("{}", fmt::join(parts, "\n"));
}

}  // namespace kiln::gpu
