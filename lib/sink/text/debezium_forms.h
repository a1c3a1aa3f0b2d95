// Debezium's forms of times and shapes, as JSON. Each throws UnprintableValue for what its form cannot hold.
#pragma once

#include "pg/types/type.h"

namespace walsift {

void append_base64_string(Buffer& out, Bytes bytes);

// From stored values.
void append_debezium_date(std::int32_t days, Buffer& out);
// A time, a timestamp or a timestamptz, whose column has `precision` decimals.
void append_debezium_time(TypeKind kind, std::int64_t micros, int precision, Buffer& out);

// From PostgreSQL's text.
void append_debezium_interval(std::string_view text, Buffer& out);
void append_debezium_zoned_time(std::string_view text, Buffer& out);
// False for a kind that is no shape.
bool append_debezium_shape(TypeKind kind, std::string_view text, Buffer& out);

}  // namespace walsift
