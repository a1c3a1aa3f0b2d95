#include "pg/page/tuple.h"

#include "base/error.h"

namespace walsift {

void Tuple::throw_malformed() {
  throw Error("a heap tuple's header does not fit its length",
              "Check that a standard 64-bit build of PostgreSQL wrote this data, and that it is undamaged.");
}

Bytes ValueWalker::first_c_string(Bytes bytes) {
  const std::size_t length = as_text(bytes).find('\0');
  if (length == std::string_view::npos) throw_bad_varlena(bytes.size() + 1, bytes.size());
  return bytes.first(length);
}

}  // namespace walsift
