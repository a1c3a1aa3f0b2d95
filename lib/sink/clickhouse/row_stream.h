// Cuts a query's result into rows while it arrives.
#pragma once

#include <functional>
#include <string>

#include "base/bytes.h"

namespace walsift {

// ClickHouse is asked for one string a row, so that no column's type needs to be understood:
//   | LEB128 length | the row in RowBinary | 00 FF 00 FF |
// A query that fails late puts its message into the stream, and the last four bytes tell that from a row.
class RowStream {
 public:
  static std::string query(const std::string& values, const std::string& rest);

  RowStream(const std::string& server, const std::function<void(Bytes)>& take)
      : server_(server), take_(take) {}

  // These throw a ClickHouseError that may pass.
  void add(Bytes piece);
  void end() const;

 private:
  [[noreturn]] void break_off(std::string_view rest) const;

  const std::string& server_;
  const std::function<void(Bytes)>& take_;
  std::string unread_;
};

}  // namespace walsift
