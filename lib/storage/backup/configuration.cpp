#include "storage/backup/configuration.h"

#include <algorithm>
#include <filesystem>
#include <ranges>

#include "base/ascii.h"
#include "base/utf8.h"

namespace walsift {
namespace {

constexpr int kMaxIncludeDepth = 10;  // as in PostgreSQL

struct ConfigurationLine {
  std::string name, value;
};

std::string unquoted_setting(std::string_view text) {
  if (!consume(text, "'")) return std::string(text.substr(0, text.find_first_of(" \t#")));
  std::string value;
  while (!text.empty() && (!text.starts_with('\'') || text.starts_with("''"))) {
    if (text.size() > 1 && (text.front() == '\'' || text.front() == '\\')) text.remove_prefix(1);
    value += text.front();
    text.remove_prefix(1);
  }
  return value;
}

// name [=] value [# comment]
ConfigurationLine parse_configuration_line(std::string_view line) {
  line = trim(line);
  const std::size_t end = std::min(line.find_first_of(" \t='#"), line.size());
  std::string_view rest = trim(line.substr(end));
  consume(rest, "=");
  return {to_lower(line.substr(0, end)), unquoted_setting(trim(rest))};
}

// postmaster.opts quotes each word: "-c" "name=value", "-cname=value" or "--name=value".
std::optional<std::string> command_line_value(std::string_view options, const std::string& name) {
  std::optional<std::string> value;
  for (const auto part : std::views::split(options, '"')) {
    std::string_view word(part.begin(), part.end());
    if (!consume(word, "--")) consume(word, "-c");
    std::string key = to_lower(word.substr(0, word.find('=')));
    std::ranges::replace(key, '-', '_');
    if (key == name && word.size() > key.size()) value = word.substr(key.size() + 1);
  }
  return value;
}

// The last assignment wins, so what cannot be read matters only until the next one.
class SettingSearch {
 public:
  SettingSearch(const Backup& files, std::string name, std::optional<std::string> value)
      : files_(files), name_(std::move(name)), value_(std::move(value)) {}

  const std::optional<std::string>& value() const { return value_; }

  void read(const std::filesystem::path& path, bool must_exist, int depth = 0) {
    const bool is_readable = is_inside(path) && depth <= kMaxIncludeDepth;
    const std::optional<std::string> text = is_readable ? files_.read_editable(path) : std::nullopt;
    if (!text) {
      if (must_exist || !is_readable) value_.reset();
      return;
    }
    for (const auto line : std::views::split(without_byte_order_mark(*text), '\n'))
      take(parse_configuration_line({line.begin(), line.end()}), path.parent_path(), depth + 1);
  }

 private:
  static bool is_inside(const std::filesystem::path& path) {
    return !path.empty() && path.is_relative() && *path.begin() != "..";
  }

  void take(const ConfigurationLine& line, const std::filesystem::path& folder, int depth) {
    if (line.name == name_) value_ = line.value;
    if (!line.name.starts_with("include")) return;
    const std::filesystem::path path = (folder / line.value).lexically_normal();
    if (line.name == "include" || line.name == "include_if_exists") read(path, line.name == "include", depth);
    if (line.name != "include_dir") return;
    if (!is_inside(path)) {
      value_.reset();
      return;
    }
    for (const std::string& name : files_.names_in(path)) {
      if (name.ends_with(".conf") && !name.starts_with('.'))
        read((path / name).lexically_normal(), true, depth);
    }
  }

  const Backup& files_;
  std::string name_;
  std::optional<std::string> value_;
};

}  // namespace

std::optional<std::string> configured_value(const Backup& files, const std::string& name,
                                            const std::string& built_in) {
  const std::string options = files.read_editable("postmaster.opts").value_or("");
  if (std::optional<std::string> value = command_line_value(options, name)) return value;
  SettingSearch search(files, name, built_in);
  search.read(command_line_value(options, "config_file").value_or("postgresql.conf"), true);
  search.read("postgresql.auto.conf", false);
  return search.value();
}

}  // namespace walsift
