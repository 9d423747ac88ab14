#include "bindings/bindings.h"
#include "kiln/error.h"
#include "support/error_kinds.h"

namespace kiln::python {
namespace {

/// A translator that is registered later is tried earlier, so a base class goes first.
template <typename Exception>
nb::object add_exception(nb::module_& module, const std::string& name, nb::handle base, const char* doc) {
  auto type = nb::steal(PyErr_NewExceptionWithDoc(("kiln." + name).c_str(), doc, base.ptr(), nullptr));
  if (!type.is_valid()) throw nb::python_error();
  module.attr(name.c_str()) = type;
  const auto translate = [](const std::exception_ptr& thrown, void* python_type) {
    try {
      std::rethrow_exception(thrown);
    } catch (const Exception& error) {
      // A message may quote a path or a name that is not UTF-8, which this tolerates.
      PyErr_Format(static_cast<PyObject*>(python_type), "%s", error.what());
    }
  };
  nb::register_exception_translator(translate, type.inc_ref().ptr());
  return type;
}

}  // namespace

void bind_errors(nb::module_& module) {
  const nb::object error =
      add_exception<Error>(module, "Error", PyExc_Exception, "The base of Kiln's errors.");
  add_exception<UnsupportedError>(module, "UnsupportedError", error,
                                  "A valid model or program that Kiln cannot compile yet.");
  add_exception<ScheduleError>(module, "ScheduleError", error,
                               "A schedule step that was refused. The schedule is as it was before.");
  const nb::object argument = add_exception<ArgumentError>(module, "ArgumentError", error,
                                                           "The arguments or the inputs are at fault.");
  add_exception<DisagreementError>(module, "DisagreementError", argument,
                                   "The inputs break what the model declares of their sizes.");
  add_exception<MalformedModelError>(module, "MalformedModelError", error,
                                     "A model that no inputs could suit.");
  add_exception<InternalError>(module, "InternalError", error, "A fault in Kiln itself.");
}

}  // namespace kiln::python
