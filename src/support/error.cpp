#include "support/error.h"

#include "support/error_kinds.h"

namespace kiln {

void internal_error(const char* what, const char* file, int line) {
  fail<InternalError>("internal error at {}:{}: {}", file, line, what);
}

void rethrow_with_context(std::string_view context) {
  try {
    throw;
  } catch (const UnsupportedError& error) {
    fail<UnsupportedError>("{}: {}", context, error.what());
  } catch (const ScheduleError& error) {
    fail<ScheduleError>("{}: {}", context, error.what());
  } catch (const InternalError& error) {
    fail<InternalError>("{}: {}", context, error.what());
  } catch (const DisagreementError& error) {
    fail<DisagreementError>("{}: {}", context, error.what());
  } catch (const ArgumentError& error) {
    fail<ArgumentError>("{}: {}", context, error.what());
  } catch (const ConditionError& error) {
    fail<ConditionError>("{}: {}", context, error.what());
  } catch (const MalformedModelError& error) {
    fail<MalformedModelError>("{}: {}", context, error.what());
  } catch (const OutOfMemoryError& error) {
    fail<OutOfMemoryError>("{}: {}", context, error.what());
  } catch (const Error& error) {
    fail("{}: {}", context, error.what());
  }
}

}  // namespace kiln
