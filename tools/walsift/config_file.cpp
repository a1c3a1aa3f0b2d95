#include "config_file.h"

#include <fmt/format.h>
#include <toml++/toml.h>

#include <array>
#include <cstdlib>
#include <filesystem>
#include <sstream>

#include "base/ascii.h"
#include "base/file.h"
#include "base/human.h"
#include "base/utf8.h"
#include "sink/clickhouse/design_expression.h"
#include "sink/clickhouse/sql.h"
#include "sink/clickhouse/sql_reading.h"
#include "sink/columnar/chosen_type.h"
#include "sink/export/output_names.h"
#include "usage_mistakes.h"

namespace walsift {
namespace {

using Words = std::vector<std::string>;

std::string place_in_file(const toml::source_region& source) {
  return fmt::format("\"{}\", line {}", *source.path, source.begin.line);
}

template <class Read>
void at_place(const std::string& place, Read read) try {
  read();
} catch (Error& error) {
  error.locate(place);
  throw;
}

void check_key(const std::string& key, const Words& known, std::string_view where, const Words& outer = {}) {
  if (std::ranges::count(known, key) > 0) return;
  std::string remedy = fmt::format("The keys are {}.", fmt::join(known, ", "));
  if (const std::optional<std::string> nearest = nearest_name(key, known))
    remedy = fmt::format("Did you mean {}?", *nearest);
  if (std::ranges::count(outer, key) > 0) remedy = "Options must come before the first [tables...] line.";
  throw UsageError(fmt::format("there is no key \"{}\"{}", key, where), remedy);
}

// Calls `read` with each key and its value.
template <class Read>
void for_each_key(const toml::node& node, std::string_view example, Read read) {
  if (!node.is_table()) throw UsageError(fmt::format("this must be a table, such as {}", example));
  for (const auto& item : *node.as_table())
    at_place(place_in_file(item.first.source()), [&] { read(std::string(item.first.str()), item.second); });
}

std::string text_of(const std::string& key, const toml::node& node) {
  if (node.is_string()) return node.as_string()->get();
  if (node.is_integer()) return std::to_string(node.as_integer()->get());
  if (node.is_floating_point()) return fmt::to_string(node.as_floating_point()->get());
  if (!node.is_value()) throw UsageError(key + " takes a text, not a list or a table");
  std::ostringstream text;
  node.visit([&](const auto& value) { text << value; });
  return text.str();
}

Words texts_of(const std::string& key, const toml::node& node) {
  if (!node.is_array()) return {text_of(key, node)};
  Words texts;
  for (const toml::node& item : *node.as_array()) texts.push_back(text_of(key, item));
  return texts;
}

// It is a file's name too.
std::string name_of(const std::string& key, const toml::node& node) {
  std::string name(trim(text_of(key, node)));
  if (free_name(wanted_name("public", name), [](const std::string&) { return false; }) != name) {
    throw UsageError(fmt::format("\"{}\" cannot be a {}", name, key),
                     "Choose a shorter one with no slash, that begins with neither a dot nor _walsift_.");
  }
  return name;
}

// "a, b" and "(a, b)" mean ["a", "b"].
Words items_of(const std::string& key, const toml::node& node) {
  Words items;
  for (const std::string& text : texts_of(key, node)) {
    std::string list = read_design_expression(text).text;
    const std::vector<sql::Token> tokens = sql::tokens(list);
    if (list.starts_with('(') && std::ranges::count(tokens, 0, &sql::Token::depth) == 2 &&
        list.ends_with(')'))
      list = list.substr(1, list.size() - 2);
    std::ranges::move(sql::split_list(list), std::back_inserter(items));
  }
  return items;
}

Words settings_in(const toml::node& node) {
  Words settings;
  if (!node.is_table()) settings = items_of("settings", node);
  for (const auto& [name, value] : node.is_table() ? *node.as_table() : toml::table{}) {
    const std::string text = text_of(std::string(name.str()), value);
    settings.push_back(fmt::format("{} = {}", name.str(), value.is_string() ? sql::text(text) : text));
  }
  for (std::string& setting : settings) {
    const std::size_t equals = setting.find('=');
    const std::string name(trim(std::string_view(setting).substr(0, equals)));
    if (equals == std::string::npos || name.empty() ||
        name.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789_") != std::string::npos)
      throw UsageError(fmt::format("\"{}\" is no setting", setting), "Write settings = { name = value }.");
    setting = fmt::format("{} = {}", name, trim(std::string_view(setting).substr(equals + 1)));
  }
  return settings;
}

ColumnDesign read_column(const std::string& name, const toml::node& keys) {
  ColumnDesign column{name};
  for_each_key(keys, "{ type = \"UInt32\" }", [&](const std::string& key, const toml::node& node) {
    check_key(key, {"type", "codec", "hash"}, " for a column");
    if (key == "type") {
      column.type = text_of(key, node);
      parse_chosen_type(column.type);
    } else if (key == "codec") {
      column.codec = fmt::to_string(fmt::join(items_of(key, node), ", "));
      if (to_lower(column.codec).starts_with("codec("))
        column.codec = column.codec.substr(6, column.codec.size() - 7);
    } else if (!(column.hash = node.value_exact<bool>())) {
      throw UsageError("hash is true or false, with no quotes");
    }
  });
  if (column.hash == true && !column.type.empty()) {
    const ChosenType type = parse_chosen_type(column.type);
    if (type.carrier.scalar != Scalar::kText || type.carrier.shape != Shape::kSingle ||
        (!type.stored_as.empty() && (type.limit != ChosenType::Limit::kLength || type.most != 64)))
      throw UsageError(fmt::format("{} cannot hold a hash", column.type),
                       "Choose String or FixedString(64).");
  }
  return column;
}

void read_design_key(const std::string& key, const toml::node& node, TableDesign& design) {
  if (key == "name") design.name = name_of(key, node);
  if (key == "database") design.database = name_of(key, node);
  if (key == "settings") design.settings = settings_in(node);
  if (key == "ttl") design.ttl = read_design_ttl(fmt::to_string(fmt::join(texts_of(key, node), ", ")));
  if (key == "order-by")
    std::ranges::transform(items_of(key, node), std::back_inserter(design.order_by), read_design_expression);
  if (key == "partition-by") {
    const Words items = items_of(key, node);
    const std::string list = fmt::to_string(fmt::join(items, ", "));
    design.partition_by = read_design_expression(items.size() > 1 ? "(" + list + ")" : list);
  }
  if (key == "mode") {
    const Words modes(kModeNames.begin(), kModeNames.end());
    check_choice(key, modes, text_of(key, node));
    design.mode = static_cast<Mode>(std::ranges::find(modes, text_of(key, node)) - modes.begin());
  }
  if (key != "columns") return;
  for_each_key(node, "columns.total = { type = \"UInt32\" }",
               [&](const std::string& name, const toml::node& keys) {
                 design.columns.push_back(read_column(name, keys));
               });
}

TableDesign read_design(const std::string& entry, const toml::node& keys, const Words& options) {
  const TableEntry parsed = parse_table_entry(entry, "[tables]");
  if (parsed.narrows() || parsed.only)
    throw UsageError("[tables] takes only a table's name",
                     "Columns and rows are chosen with the key `table`.");
  TableDesign design{parsed.pattern, place_in_file(keys.source())};
  const Words known = {"name", "database", "order-by", "partition-by", "ttl", "settings", "mode", "columns"};
  for_each_key(keys, "[tables.\"public.orders\"]", [&](const std::string& key, const toml::node& node) {
    // Only `columns` and `settings` are tables, so another is likely a table's name after its schema's.
    if (node.is_table() && entry.find('.') == std::string::npos && !key.starts_with("col") &&
        !key.starts_with("set")) {
      throw UsageError(fmt::format("there is no key \"{}\" for a table", key),
                       fmt::format("A name with a schema takes quotes: [tables.\"{}.{}\"].", entry, key));
    }
    check_key(key, known, " for a table", options);
    read_design_key(key, node, design);
  });
  if (!design.name.empty() && design.pattern.has_wildcard())
    throw UsageError(fmt::format("the tables that {} matches cannot all have one name", entry));
  return design;
}

std::vector<TableDesign> read_designs(const toml::node& tables, const Words& options) {
  if (tables.is_array() || tables.is_string())
    throw UsageError("`tables` holds the designs of tables", "Tables are chosen with the key `table`.");
  std::vector<TableDesign> designs;
  for_each_key(tables, "[tables.\"public.orders\"]", [&](const std::string& entry, const toml::node& keys) {
    TableDesign design = read_design(entry, keys, options);
    for (const TableDesign& other : designs) {
      if (other.pattern == design.pattern)
        throw UsageError(fmt::format("{} has another design at {}", design.pattern.text(), other.place));
      if (!design.name.empty() && other.name == design.name && other.database == design.database)
        throw UsageError(fmt::format("{} has the name {} too", other.pattern.text(), design.name));
    }
    designs.push_back(std::move(design));
  });
  return designs;
}

Words keys_of(const ProgramSpec& program) {
  Words keys = {"archive", "tables"};
  for (const CommandSpec& command : program.commands) {
    if (!shares_config(command.name)) continue;
    for (const OptionSpec& option : command.options) {
      if (option.name != kConfigOption && std::ranges::count(keys, option.name.substr(2)) == 0)
        keys.push_back(option.name.substr(2));
    }
  }
  return keys;
}

bool is_a_choice(const ProgramSpec& program, const std::string& key, const Words& values) {
  return values.size() == 1 && std::ranges::any_of(program.commands, [&](const CommandSpec& command) {
           const auto option = std::ranges::find(command.options, "--" + key, &OptionSpec::name);
           return shares_config(command.name) && option != command.options.end() &&
                  std::ranges::count(option->choices, values.front()) > 0;
         });
}

toml::table parse_toml(const std::string& path) {
  const std::string content = read_file(path);
  try {
    return toml::parse(without_byte_order_mark(content), path);
  } catch (const toml::parse_error& error) {
    throw UsageError(
        place_in_file(error.source()), fmt::format("this is not TOML: {}", error.description()),
        "A text takes straight quotes, as in url = \"http://localhost:8123\"; within single ones, "
        "a backslash is itself.");
  } catch (const Error& error) {
    throw UsageError(fmt::format("\"{}\"", path), error.cause(), error.remedy());
  }
}

}  // namespace

bool shares_config(std::string_view command) {
  constexpr auto kCommands =
      std::to_array<std::string_view>({"export", "load", "replay", "compare", "status"});
  return std::ranges::count(kCommands, command) > 0;
}

ConfigFile::ConfigFile(std::string path, const ProgramSpec& program) : path_(std::move(path)) {
  const Words known = keys_of(program);
  for_each_key(parse_toml(path_), "", [&](const std::string& key, const toml::node& node) {
    check_key(key, known, "");
    if (key == "tables") {
      designs_ = read_designs(node, known);
    } else {
      keys_[key] = {place_in_file(node.source()), texts_of(key, node), node.is_boolean(),
                    is_a_choice(program, key, texts_of(key, node))};
    }
  });
}

// A shell has not seen it, so `~` is still there.
std::string ConfigFile::located(const std::string& path) const {
  const char* const home = std::getenv("HOME");  // NOLINT(concurrency-mt-unsafe): no thread runs yet
  if (path.starts_with("~/") && home != nullptr) return home + path.substr(1);
  if (path.empty() || path.find("://") != std::string::npos || !std::filesystem::is_regular_file(path_))
    return path;
  return std::filesystem::path(path_).parent_path() / path;
}

bool ConfigFile::has(const OptionSpec& option) const {
  const auto key = keys_.find(option.name.substr(2));
  if (key == keys_.end()) return false;
  return !key->second.is_a_choice || std::ranges::count(option.choices, key->second.values.front()) > 0;
}

void ConfigFile::give(const OptionSpec& option, const std::function<void(const std::string&)>& take) const {
  if (!has(option)) return;
  const std::string name = option.name.substr(2);
  const Key& key = keys_.at(name);
  at_place(key.place, [&] {
    if (!option.needs_value() && !key.is_boolean)
      throw UsageError(name + " is true or false, with no quotes");
    if (option.needs_value() && key.is_boolean)
      throw UsageError(name + " takes a value", fmt::format("{} {}: {}.", name, option.value, option.help));
    if (key.values.size() != 1 && !option.repeats) throw UsageError(name + " takes one value, not a list");
    for (const std::string& value : key.values) {
      check_option_value(option, value, {});
      if (option.needs_value() || value == "true") take(option.takes_path() ? located(value) : value);
    }
  });
}

std::vector<std::string> ConfigFile::operands(const CommandSpec& command) const {
  const auto key = keys_.find(command.operands == "DIR" ? "out" : "archive");
  if (key == keys_.end()) return {};
  Words paths;
  for (const std::string& value : key->second.values) {
    at_place(key->second.place, [&] { check_is_path(command.operands, value); });
    paths.push_back(located(value));
  }
  return paths;
}

}  // namespace walsift
