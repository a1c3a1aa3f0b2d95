#include "base/on_demand.h"

#include <dlfcn.h>

#include "base/error.h"

namespace walsift {

void* library_symbol(const char* library, const char* name) {
  void* const handle = dlopen(library, RTLD_LAZY);
  void* const symbol = handle != nullptr ? dlsym(handle, name) : nullptr;
  if (symbol != nullptr) return symbol;
  // NOLINTNEXTLINE(concurrency-mt-unsafe): the message is kept for each thread.
  throw Error(dlerror(), std::string("Install the package that has ") + library + ".");
}

}  // namespace walsift
