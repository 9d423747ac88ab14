#include "fiber.h"

#include <sys/mman.h>

#include "failure.h"

// It saves the registers that the x86-64 calling convention makes a callee keep.
asm(R"(
  .text
  .globl emu_switch
  .hidden emu_switch
emu_switch:
  .irp saved, rbp, rbx, r12, r13, r14, r15
  push %\saved
  .endr
  mov %rsp, (%rdi)
  mov (%rsi), %rsp
  .irp saved, r15, r14, r13, r12, rbx, rbp
  pop %\saved
  .endr
  pop %rax
  jmp *%rax
)");

namespace emu {
namespace {

constexpr size_t kPage = 4096;
constexpr size_t kCacheLine = 64;
constexpr int kSavedRegisters = 6;
/// A GPU thread has at most 512 KB of local memory.
constexpr size_t kBytes = (512 << 10) + 9 * kPage;

}  // namespace

Stack::Stack(size_t position)
    : memory_(static_cast<std::byte*>(
          mmap(nullptr, kBytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0))),
      top_(memory_ + kBytes - position * 7 * kCacheLine % kPage) {
  require(memory_ != MAP_FAILED && mprotect(memory_, kPage, PROT_NONE) == 0, CUDA_ERROR_OPERATING_SYSTEM,
          "the emulator cannot map a stack");
}

Stack::~Stack() { munmap(memory_, kBytes); }

Context Stack::start(void (*entry)()) const {
  // Below the place of a return address, which keeps the stack aligned as a call would.
  auto** const resume_at = reinterpret_cast<void (**)()>(top_) - 2;
  *resume_at = entry;
  return {static_cast<void*>(resume_at - kSavedRegisters)};
}

}  // namespace emu
