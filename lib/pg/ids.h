// LSNs, transaction ids, oids and the names of files.
#pragma once

#include <compare>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>

namespace walsift {

struct Lsn {
  std::uint64_t value = 0;

  auto operator<=>(const Lsn&) const = default;
  Lsn operator+(std::uint64_t bytes) const { return {value + bytes}; }
  std::uint64_t operator-(Lsn other) const { return value - other.value; }
  std::string text() const;  // as pg_lsn prints it
};
inline constexpr Lsn kMaxLsn{UINT64_MAX};

std::optional<Lsn> parse_lsn(std::string_view text);

// The place of an Error: "FILE" at LSN.
std::string place_text(std::string_view file, Lsn lsn);

enum class Oid : std::uint32_t {};
enum class Xid : std::uint32_t {};      // The counter wraps, so `<` does not mean "older".
enum class FullXid : std::uint64_t {};  // With the epoch, so it does.
using Timeline = std::uint32_t;
using Timestamp = std::int64_t;  // microseconds since 2000-01-01 00:00 UTC

constexpr std::uint32_t raw(Oid oid) { return static_cast<std::uint32_t>(oid); }
constexpr std::uint32_t raw(Xid xid) { return static_cast<std::uint32_t>(xid); }
constexpr std::uint64_t raw(FullXid xid) { return static_cast<std::uint64_t>(xid); }

// Made by initdb, not by a user or an extension.
constexpr bool is_built_in(Oid oid) { return raw(oid) < 16384; }

constexpr bool precedes(Xid a, Xid b) { return static_cast<std::int32_t>(raw(a) - raw(b)) < 0; }
constexpr Xid narrow(FullXid xid) { return static_cast<Xid>(raw(xid)); }

// The full xid that is closest to `near`.
constexpr FullXid widen(Xid xid, FullXid near) {
  const std::int64_t distance = static_cast<std::int32_t>(raw(xid) - raw(narrow(near)));
  const std::int64_t full = static_cast<std::int64_t>(raw(near)) + distance;
  return static_cast<FullXid>(full < 0 ? raw(xid) : full);
}

// RelFileLocator, in its stored order.
struct RelFile {
  Oid tablespace{};
  Oid database{};
  Oid number{};

  auto operator<=>(const RelFile&) const = default;
};

enum class Fork : std::uint8_t { kMain, kFreeSpace, kVisibility, kInit };

// A row's address in its relation.
struct Tid {
  std::uint32_t block = 0;
  std::uint16_t offset = 0;

  auto operator<=>(const Tid&) const = default;
  std::uint64_t packed() const { return std::uint64_t{block} << 16 | offset; }
};

inline constexpr std::size_t kBlockSize = 8192;

}  // namespace walsift

template <>
struct std::hash<walsift::RelFile> {
  std::size_t operator()(const walsift::RelFile& file) const noexcept {
    return (std::size_t{raw(file.database)} * 31 + raw(file.tablespace)) << 32 ^ raw(file.number);
  }
};
