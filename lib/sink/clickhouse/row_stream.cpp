#include "sink/clickhouse/row_stream.h"

#include <fmt/core.h>

#include <cstdlib>

#include "sink/clickhouse/client_errors.h"

namespace walsift {
namespace {

constexpr std::string_view kRowEnd("\0\xFF\0\xFF", 4);

// Takes the first string off `rest`, if all of it is there.
bool take_string(std::string_view& rest, std::string_view& text) {
  std::size_t size = 0;
  for (std::size_t at = 0; at < rest.size() && at < 9; ++at) {
    const auto byte = static_cast<std::uint8_t>(rest[at]);
    size |= std::size_t{byte & 0x7FU} << (7 * at);
    if (byte >= 0x80) continue;
    if (rest.size() - at - 1 < size) return false;
    text = rest.substr(at + 1, size);
    rest.remove_prefix(at + 1 + size);
    return true;
  }
  return false;
}

}  // namespace

std::string RowStream::query(const std::string& values, const std::string& rest) {
  return fmt::format("SELECT concat(formatRow('RowBinary', {}), unhex('00FF00FF')) {} FORMAT RowBinary",
                     values, rest);
}

void RowStream::add(Bytes piece) {
  unread_.append(reinterpret_cast<const char*>(piece.data()), piece.size());
  std::string_view rest = unread_;
  for (std::string_view before = rest, row; take_string(rest, row); before = rest) {
    if (!row.ends_with(kRowEnd)) break_off(before);
    take_(to_bytes(row.substr(0, row.size() - kRowEnd.size())));
  }
  unread_.erase(0, unread_.size() - rest.size());
}

void RowStream::end() const {
  if (!unread_.empty()) break_off(unread_);
}

void RowStream::break_off(std::string_view rest) const {
  constexpr std::string_view kLabel = "Code: ";
  if (const std::size_t at = rest.find(kLabel); at != std::string_view::npos) {
    const std::string message(rest.substr(at));
    throw server_error(server_, static_cast<int>(std::strtol(message.c_str() + kLabel.size(), nullptr, 10)),
                       message);
  }
  throw ClickHouseError(fmt::format("the rows from {} break off", server_), remedy_for(0), 0, true);
}

}  // namespace walsift
