// Small pieces of SQL in which users' names and text stay text.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "catalog/expression/speller.h"

namespace walsift {

std::string name_sql(std::string_view name);
std::string name_sql(const ObjectName& name);
std::string string_sql(std::string_view text);
// A string that regclass, to_regtype and their like read as this name.
std::string lookup_sql(std::string_view name);
std::string lookup_sql(const ObjectName& name);
// As messages show it.
std::string name_label(const ObjectName& name);

// "(a, b)"
std::string list_sql(const std::vector<std::string>& items);
// Appends `"name" = 'value'` for each "name=value" of a reloptions or an attoptions.
void add_options(std::vector<std::string>& items, const std::vector<std::string>& options,
                 std::string_view prefix = {});

// Statements are whole lines, with their semicolons.
std::string indented(std::string_view statements);
// PL/pgSQL blocks, which nest.
std::string block_if(std::string_view condition, std::string_view statements,
                     std::string_view otherwise = {});
// Gives a warning that names `what`, and undoes the statements, if they use an object that does not exist, or
// if the rows may break them and do.
std::string block_if_possible(std::string_view what, std::string_view statements, bool may_rows_break_it);
// The statement that runs a block.
std::string do_sql(std::string_view block);

}  // namespace walsift
