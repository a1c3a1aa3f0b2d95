#include "heap/tuple.h"

#include "base/error.h"

namespace walsift {

void Tuple::throw_malformed() {
  throw Error("a heap tuple's header does not fit its length",
              "Check that a standard 64-bit build of PostgreSQL wrote this data, and that it is undamaged.");
}

Bytes ValueWalker::next_c_string(Bytes rest) {
  const std::size_t length = as_text(rest).find('\0');
  if (length == std::string_view::npos) throw_bad_varlena(rest.size() + 1, rest.size());
  offset_ += length + 1;
  return rest.first(length);
}

}  // namespace walsift
