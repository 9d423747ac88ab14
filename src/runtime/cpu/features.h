#pragma once

#include <string>
#include <vector>

namespace kiln::runtime {

/// The instruction sets that both this CPU and the operating system support, by LLVM's names, of those
/// that are an `Extension` or that some `Architecture` needs.
std::vector<std::string> host_cpu_features();

/// Whether AVX-512's products of bfloat16 are slower here than those of float32, as on Intel's cores.
bool has_slow_bfloat16();

}  // namespace kiln::runtime
