#include "capi/status.h"

#include <new>
#include <string>

namespace kiln::capi {
namespace {

thread_local std::string message;
thread_local const char* last_error = "";

kiln_status report(kiln_status status, const char* text) noexcept {
  try {
    last_error = message.assign(text).c_str();
  } catch (const std::bad_alloc&) {
    last_error = "out of memory";
  }
  return status;
}

}  // namespace

kiln_status report_exception(kiln_status usual) noexcept {
  try {
    throw;
  } catch (const ArgumentError& error) {
    return report(KILN_INVALID_ARGUMENT, error.what());
  } catch (const BufferTooSmall& error) {
    return report(KILN_BUFFER_TOO_SMALL, error.what());
  } catch (const OutOfMemoryError& error) {
    return report(KILN_OUT_OF_MEMORY, error.what());
  } catch (const InternalError& error) {
    return report(KILN_INTERNAL_ERROR, error.what());
  } catch (const Error& error) {
    return report(usual, error.what());
  } catch (const std::bad_alloc&) {
    return report(KILN_OUT_OF_MEMORY, "out of memory");
  } catch (const std::exception& error) {
    return report(KILN_INTERNAL_ERROR, error.what());
  } catch (...) {
    return report(KILN_INTERNAL_ERROR, "internal error: an exception of an unknown type");
  }
}

}  // namespace kiln::capi

const char* kiln_last_error() { return kiln::capi::last_error; }
