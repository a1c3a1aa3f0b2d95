// Values as Debezium's PostgreSQL connector and Kafka Connect's JSON converter give them by default.
#pragma once

#include "pg/types/array.h"

namespace walsift {

// Use one per thread.
class DebeziumValues {
 public:
  // For a value that is known. Throws UnprintableValue if Debezium's type cannot hold it.
  void append(const Type& type, std::int32_t typmod, const Value& value, Buffer& out);

 private:
  void append_array(const Type& type, std::int32_t typmod, const Value& value, Buffer& out);
  void append_from_text(const Type& type, std::int32_t typmod, std::string_view text, Buffer& out);

  Buffer text_, bytes_;
};

// What stands for an unknown string or bytea. False for a type that has no such value.
bool append_debezium_placeholder(const Type& type, Buffer& out);

}  // namespace walsift
