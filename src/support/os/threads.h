#pragma once

#include <cstdint>
#include <thread>

namespace kiln {

/// Sleeps if the 32 bits at `word` still hold `expected`. It may also wake for no reason. Unlike
/// `std::atomic::wait`, it does not spin first.
void futex_wait(void* word, uint32_t expected);

/// Wakes one of this process's threads that sleep on `word`.
void futex_wake_one(void* word);

/// Debuggers and `top` show the name, which may have up to 15 characters.
void name_thread(std::thread& thread, const char* name);

}  // namespace kiln
