// For LD_AUDIT: the loader finds no library whose path matches the shell pattern KILN_EMU_HIDE. It lets a
// test be a machine without the driver, or without the toolkit.
#include <fnmatch.h>
#include <link.h>

#include <cstdlib>

unsigned la_version(unsigned version) { return version; }

char* la_objsearch(const char* name, uintptr_t*, unsigned) {
  const char* const pattern = std::getenv("KILN_EMU_HIDE");
  return pattern != nullptr && fnmatch(pattern, name, FNM_EXTMATCH) == 0 ? nullptr : const_cast<char*>(name);
}
