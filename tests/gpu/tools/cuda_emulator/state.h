// What the driver stand-in's calls have in common.
#pragma once

#include <functional>
#include <map>
#include <memory>

#include "failure.h"
#include "memory.h"
#include "module.h"

namespace emu {

/// Runs the body of the call `name` under the driver's one lock, and turns a Failure into its status.
CUresult call(const char* name, const std::function<void()>& body);

/// The device whose context is current. Throws a Failure if none is.
int current_device();

CUcontext context_of(int device);

/// Adds a line to the file that KILN_EMU_CALLS names.
void log(const std::string& line);

/// For a call that waits or allocates. Throws a Failure if a capture forbids it to this thread.
void check_no_capture_forbids();

Memory& memory();

/// The live objects of one kind, so that a stale handle is an error.
template <typename Handle, typename Object>
class Handles {
 public:
  Handle add(std::shared_ptr<Object> object) {
    const auto handle = reinterpret_cast<Handle>(next_ += 16);
    objects_[handle] = std::move(object);
    return handle;
  }

  const std::shared_ptr<Object>& operator[](Handle handle) const {
    require(current_device() >= 0 && objects_.contains(handle), CUDA_ERROR_INVALID_HANDLE,
            "invalid resource handle");
    return objects_.at(handle);
  }

  void remove(Handle handle) {
    (*this)[handle];
    objects_.erase(handle);
  }

  const auto& all() const { return objects_; }

 private:
  std::map<Handle, std::shared_ptr<Object>> objects_;
  uintptr_t next_ = 0;
};

/// A function's handle is its module's.
const std::shared_ptr<const Module>& module_of(CUfunction function);

}  // namespace emu
