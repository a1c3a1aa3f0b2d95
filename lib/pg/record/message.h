// What pg_logical_emit_message() logs, at any wal_level.
#pragma once

#include "base/cursor.h"
#include "pg/record/record.h"

namespace walsift {

// xl_logical_message, the only record of its resource manager.
struct MessageRecord {
  Oid database{};
  bool is_transactional = false;  // it counts only if its transaction commits
  std::string_view prefix, content;
};

inline MessageRecord parse_message(Bytes main) {
  ByteCursor in(main);
  MessageRecord message{.database = in.read<Oid>("database"),
                        .is_transactional = in.read<std::uint8_t>("kind of message") != 0};
  in.skip(3, "padding");
  const auto prefix_size = in.read<std::uint64_t>("prefix length");
  const auto content_size = in.read<std::uint64_t>("message length");
  const std::string_view prefix = as_text(in.take(prefix_size, "prefix"));
  message.prefix = prefix.substr(0, prefix.find('\0'));
  message.content = as_text(in.take(content_size, "message"));
  return message;
}

}  // namespace walsift
