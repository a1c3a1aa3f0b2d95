// The names of exported tables.
#pragma once

#include <functional>
#include <string>
#include <string_view>

#include "catalog/table.h"
#include "pg/ids.h"

namespace walsift {

struct TablePattern;

// What a table's folder and its ClickHouse table are called, if that is not taken.
std::string wanted_name(std::string_view schema, std::string_view table);
std::string dropped_name(std::string_view name, Lsn commit);

// `wanted`, or else the first of `wanted~2`, `wanted~3`, ... that is neither taken nor one of our own.
std::string free_name(const std::string& wanted, const std::function<bool(const std::string&)>& taken);

// The entry that names just this table, as a word of a command to copy.
std::string entry_word(const Table& table);
std::string entry_word(const TablePattern& pattern);

// Whether it names a visible item directly within a folder.
bool is_file_name(std::string_view name);

// It sorts as the number does.
std::string batch_file_name(std::uint64_t number, std::string_view extension);

}  // namespace walsift
