// Resource managers and record types, by the names that pg_waldump gives them.
#pragma once

#include <optional>
#include <string_view>

#include "pg/record/record.h"

namespace walsift {

inline constexpr std::size_t kBuiltinRmgrs = 22;
inline constexpr std::size_t kFirstCustomRmgr = 128;

// "Heap", or "custom128" and so on.
std::string_view rmgr_name(Rmgr rmgr);
// Ignores case.
std::optional<Rmgr> find_rmgr(std::string_view name);

// "main", "fsm", "vm" or "init"; "?" for any other value.
std::string_view fork_name(Fork fork);

// The bits of xl_info that tell record types apart.
constexpr std::uint8_t record_type(Rmgr rmgr, std::uint8_t info) {
  return info & (rmgr == Rmgr::kTransaction ? 0x70 : 0xF0);
}

// "INSERT+INIT", or "UNKNOWN (f0)" for a type that the major lacks.
std::string_view record_type_name(const Major& major, Rmgr rmgr, std::uint8_t info);

}  // namespace walsift
