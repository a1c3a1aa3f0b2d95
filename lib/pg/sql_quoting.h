// Names and strings in PostgreSQL's SQL.
#pragma once

#include <string>

#include "base/buffer.h"

namespace walsift {

// PostgreSQL's quoting. Control characters are escaped, so that a statement is one line and safe to show.
void append_sql_name(Buffer& out, std::string_view name);
void append_sql_string(Buffer& out, std::string_view text);

}  // namespace walsift
