#pragma once

namespace walsift {

// Loads the library if need be. Throws an Error if it or the symbol is missing.
void* library_symbol(const char* library, const char* name);

}  // namespace walsift

// libcurl, libpq and libarchive bring 40 other libraries along, and linking them all takes four times as long
// as the rest of the start. This hides a function of theirs behind an object of the same name, which loads
// the library when it is first called.
// NOLINTBEGIN(bugprone-macro-parentheses, readability-identifier-naming)
#define WALSIFT_ON_DEMAND(library, function)                                                              \
  constexpr struct {                                                                                      \
    using Pointer = decltype(&::function);                                                                \
    operator Pointer() const {                                                                            \
      static const auto pointer = reinterpret_cast<Pointer>(walsift::library_symbol(library, #function)); \
      return pointer;                                                                                     \
    }                                                                                                     \
  } function {                                                                                            \
  }
// NOLINTEND(bugprone-macro-parentheses, readability-identifier-naming)
