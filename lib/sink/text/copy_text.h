// Values in the text format of COPY. A row is one line, which is safe to show and cannot end the data.
#pragma once

#include "pg/types/type.h"

namespace walsift {

// Escapes control characters too.
void append_copy_field(Buffer& out, std::string_view text);

// Appends a value that is stored or printed, in UTF-8. One that has no such form comes in the bytes of its
// server's encoding, each escaped, and then the result is false. Throws UnprintableValue.
bool append_copy_value(Buffer& out, const Type& type, const Value& value);

}  // namespace walsift
