// What the name of a file in a data directory tells.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace walsift {

// pg_basebackup puts this before the name of a file that holds only changed pages.
inline constexpr std::string_view kIncrementalPrefix = "INCREMENTAL.";

// FOLDER/[INCREMENTAL.]NUMBER[_FORK][.SEGMENT], where FOLDER is "global" or ends in a database's number.
struct RelationFileName {
  std::string_view folder;  // with its final slash
  std::uint32_t number = 0;
  std::uint32_t segment = 0;
  bool is_main_fork = true;
  bool is_incremental = false;

  // The name of the relation's first file.
  std::string first() const { return std::string(folder) + std::to_string(number); }
};

std::optional<RelationFileName> parse_relation_file_name(std::string_view name);

// The name with and without the prefix of an incremental file.
std::string incremental_name(std::string_view name);
std::string restored_name(std::string_view name);

// Decimal digits and nothing else.
std::optional<std::uint64_t> parse_decimal(std::string_view text);

}  // namespace walsift
