// A stand-in for NVRTC, which compiles a kernel's text for the host.
//
// All of Kiln's inline PTX is in a few functions of src/targets/cuda/prelude.h, whose bodies this replaces
// with lane-for-lane versions. A new one needs a row in kReplacements and a body in device.h.
#include <fcntl.h>
#include <nvrtc.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <sstream>
#include <stdexcept>
#include <vector>

#include "counting/instrument.h"
#include "failure.h"
#include "image.h"

struct _nvrtcProgram {
  std::string source;
  std::string log;
  std::string cubin;
  std::string ptx;
};

namespace emu {
namespace {

constexpr auto kArchs = std::to_array({75, 80, 86, 87, 88, 89, 90, 100, 103, 110, 120, 121});
constexpr size_t kNowhere = std::string::npos;

/// A function of the prelude, and the instruction that its body in device.h does the work of.
struct Replacement {
  std::string_view function;
  std::string_view instruction;
  int least_arch;
};

constexpr auto kReplacements = std::to_array<Replacement>({
    {"kiln_half_to_float", "cvt.f32.f16 ", 75},
    {"kiln_float_to_half", "cvt.rn.f16.f32 ", 75},
    {"kiln_load_matrix", "ldmatrix.sync.aligned.m8n8.x4.shared.b16 ", 75},
    {"kiln_load_matrix_transposed", "ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 ", 75},
    {"kiln_mma", "mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 ", 75},
    {"kiln_mma_bf16", "mma.sync.aligned.m16n8k16.row.col.f32.bf16.bf16.f32 ", 80},
    {"kiln_mma_u8", "mma.sync.aligned.m16n8k32.row.col.s32.u8.s8.s32 ", 80},
    {"kiln_mma_s8", "mma.sync.aligned.m16n8k32.row.col.s32.s8.s8.s32 ", 80},
    {"kiln_copy_async", "cp.async.cg.shared.global [%0], [%1], 16, %2;", 80},
    {"kiln_await_copies", "cp.async.commit_group; cp.async.wait_group %0;", 80},
});

std::string read_file(const std::string& path) {
  std::ostringstream text;
  text << std::ifstream(path, std::ios::binary).rdbuf();
  return text.str();
}

/// "vec<float, 4> a, bool b" gives "a, b, ".
std::string names_of(const std::string& parameters) {
  std::string names;
  int depth = 0;
  for (size_t i = 0; !parameters.empty() && i <= parameters.size(); ++i) {
    depth += static_cast<int>(parameters[i] == '<') - static_cast<int>(parameters[i] == '>');
    if (i < parameters.size() && (parameters[i] != ',' || depth > 0)) continue;
    const size_t start = parameters.find_last_of(" *&", i - 1) + 1;
    names += parameters.substr(start, i - start) + ", ";
  }
  return names;
}

/// The function keeps its signature and its number of lines, and learns the line of each call.
void replace_body(std::string& source, const Replacement& replacement, int arch) {
  const std::string name(replacement.function);
  const size_t definition = source.find(' ' + name + '(');
  if (definition == kNowhere) return;
  const size_t open = source.find('(', definition) + 1;
  const size_t close = source.find(')', open);
  const size_t end = source.find("\n}", close);
  const std::string body = source.substr(close, end - close);
  if (body.find(replacement.instruction) == kNowhere) {
    throw std::runtime_error(name + " no longer holds the instruction that the emulator models");
  }
  if (arch < replacement.least_arch && source.find(name + '(', end) != kNowhere) {
    throw std::runtime_error(name + " requires .target sm_" + std::to_string(replacement.least_arch));
  }
  const std::string names = names_of(source.substr(open, close - open));
  source.replace(close, end - close,
                 std::string(names.empty() ? "" : ", ") + "int line = __builtin_LINE()) { return emu::ptx::" +
                     name + '(' + names + "line);" + std::string(std::ranges::count(body, '\n'), '\n'));
}

/// `(const vec<T, N>*)p` becomes `(const vec<T, N>*)(emu::Checked<vec<T, N>>)p`.
void check_vector_casts(std::string& source) {
  for (size_t at = source.find("vec<"); at != kNowhere; at = source.find("vec<", at + 1)) {
    const size_t end = source.find('>', at) + 1;
    if (source.compare(end, 2, "*>") == 0) throw std::runtime_error("the emulator checks only C-style casts");
    if (source.compare(end, 2, "*)") != 0) continue;
    source.insert(end + 2, "(emu::Checked<" + source.substr(at, end - at) + ">)");
  }
}

/// Makes the block that a launch asks for an array of the size that its comment gives. Returns that, or 0.
int fix_dynamic_shared_memory(std::string& source) {
  constexpr std::string_view kDeclaration = "extern __shared__ __align__(16) char kiln_shared[];  // ";
  const size_t at = source.find(kDeclaration);
  if (at == kNowhere) return 0;
  const int bytes = std::stoi(source.substr(at + kDeclaration.size(), 10));
  source.replace(at, kDeclaration.size(),
                 "__shared__ __align__(16) char kiln_shared[" + std::to_string(bytes) + "];  // ");
  return bytes;
}

std::string export_line(const std::string& source, int dynamic_bytes) {
  const size_t kernel = source.find("__global__");
  char bounds[64] = {};
  char name[256] = {};
  if (kernel == kNowhere || source.find("__global__", kernel + 1) != kNowhere ||
      std::sscanf(&source[kernel], "__global__ void __launch_bounds__(%63[^)]) %255[^( ]", bounds, name) !=
          2) {
    throw std::runtime_error("the emulator takes one `__global__ void __launch_bounds__(N) name(...)`");
  }
  return std::string("\nEMU_EXPORT(") + name + ", " + std::to_string(std::stoi(bounds)) + ", " +
         std::to_string(dynamic_bytes) + ")\n";
}

std::string for_host(std::string source, int arch) {
  for (const Replacement& replacement : kReplacements) replace_body(source, replacement, arch);
  if (source.find(" asm(") != kNowhere || source.find(" asm volatile") != kNowhere) {
    throw std::runtime_error("the source holds inline PTX that the emulator has no replacement for");
  }
  if (!setting("KILN_EMU_COUNTS").empty()) source = instrument(source);
  check_vector_casts(source);
  const int dynamic_bytes = fix_dynamic_shared_memory(source);
  return source + export_line(source, dynamic_bytes);
}

/// Returns whether it succeeded. What it prints goes to `log`.
bool run(std::vector<std::string> command, const std::string& log) {
  std::vector<char*> arguments(command.size() + 1);
  std::ranges::transform(command, arguments.begin(), [](std::string& word) { return word.data(); });
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_addopen(&actions, STDERR_FILENO, log.c_str(), O_WRONLY | O_CREAT | O_TRUNC, 0644);
  pid_t child = 0;
  const int error = posix_spawnp(&child, arguments[0], &actions, nullptr, arguments.data(), environ);
  posix_spawn_file_actions_destroy(&actions);
  if (error != 0) throw std::runtime_error("cannot run " + command[0]);
  int status = 0;
  while (waitpid(child, &status, 0) < 0) {
    if (errno != EINTR) return false;
  }
  return status == 0;
}

/// The source stays in the cache beside the object, since reports name its lines.
std::string compile(const std::string& source) {
  const std::string stem = EMU_CACHE "/" + std::to_string(std::hash<std::string>()(source));
  if (read_file(stem + ".cu") == source && std::filesystem::exists(stem + ".so")) {
    return read_file(stem + ".so");
  }

  std::filesystem::create_directories(EMU_CACHE);
  const std::string draft = stem + '.' + std::to_string(gettid());
  std::ofstream(draft) << source;
  std::filesystem::rename(draft, stem + ".cu");
  // clang-format off
  const bool is_compiled = run({
      EMU_COMPILER, "-x", "c++", "-std=c++17", "-nostdinc", "-include", EMU_SOURCES "/device.h", stem + ".cu",
      "-O1", "-march=native", "-ffp-contract=off", "-fno-math-errno", "-fno-strict-aliasing", "-fno-exceptions",
      "-ftrivial-auto-var-init=pattern", "-fsanitize=array-bounds", "-fno-sanitize-recover=all",
      "-fno-sanitize-link-runtime", "-Wno-pass-failed", "-fPIC", "-fvisibility=hidden", "-shared",
      "-fuse-ld=lld-19", "-nostartfiles", "-nostdlib++", "-s", "-o", draft}, draft + ".log");
  // clang-format on
  const std::string log = read_file(draft + ".log");
  std::filesystem::remove(draft + ".log");
  if (!is_compiled) throw std::runtime_error(log);
  std::filesystem::rename(draft, stem + ".so");
  return read_file(stem + ".so");
}

nvrtcResult give_size(const std::string& text, size_t* size) {
  *size = text.size();
  return NVRTC_SUCCESS;
}

nvrtcResult give(const std::string& text, char* to) {
  std::ranges::copy(text, to);
  return NVRTC_SUCCESS;
}

}  // namespace
}  // namespace emu

nvrtcResult nvrtcVersion(int* major, int* minor) {
  *major = 13;
  *minor = 0;
  return NVRTC_SUCCESS;
}

const char* nvrtcGetErrorString(nvrtcResult result) {
  return result == NVRTC_ERROR_COMPILATION ? "NVRTC_ERROR_COMPILATION" : "NVRTC_ERROR_INVALID_OPTION";
}

nvrtcResult nvrtcGetNumSupportedArchs(int* count) {
  *count = emu::kArchs.size();
  return NVRTC_SUCCESS;
}

nvrtcResult nvrtcGetSupportedArchs(int* archs) {
  std::ranges::copy(emu::kArchs, archs);
  return NVRTC_SUCCESS;
}

nvrtcResult nvrtcCreateProgram(nvrtcProgram* program, const char* source, const char*, int,
                               const char* const*, const char* const*) {
  *program = new _nvrtcProgram{.source = source};
  return NVRTC_SUCCESS;
}

nvrtcResult nvrtcDestroyProgram(nvrtcProgram* program) {
  delete *program;
  *program = nullptr;
  return NVRTC_SUCCESS;
}

nvrtcResult nvrtcCompileProgram(nvrtcProgram program, int count, const char* const* options) {
  int arch = 0;
  for (int i = 0; i < count; ++i) std::sscanf(options[i], "--gpu-architecture=sm_%d", &arch);
  if (std::ranges::count(emu::kArchs, arch) == 0) return NVRTC_ERROR_INVALID_OPTION;
  try {
    const std::string object = emu::compile(emu::for_host(program->source, arch));
    program->cubin = emu::encode({.is_ptx = false, .arch = arch, .object = object});
    program->ptx = emu::encode({.is_ptx = true, .arch = arch, .object = object});
    return NVRTC_SUCCESS;
  } catch (const std::exception& error) {
    program->log = error.what();
    return NVRTC_ERROR_COMPILATION;
  }
}

nvrtcResult nvrtcGetProgramLogSize(nvrtcProgram p, size_t* size) {
  return emu::give_size(p->log + '\0', size);
}
nvrtcResult nvrtcGetProgramLog(nvrtcProgram p, char* to) { return emu::give(p->log + '\0', to); }
nvrtcResult nvrtcGetCUBINSize(nvrtcProgram p, size_t* size) { return emu::give_size(p->cubin, size); }
nvrtcResult nvrtcGetCUBIN(nvrtcProgram p, char* to) { return emu::give(p->cubin, to); }
nvrtcResult nvrtcGetPTXSize(nvrtcProgram p, size_t* size) { return emu::give_size(p->ptx, size); }
nvrtcResult nvrtcGetPTX(nvrtcProgram p, char* to) { return emu::give(p->ptx, to); }
