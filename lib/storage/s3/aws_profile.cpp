#include "storage/s3/aws_profile.h"

#include <fmt/core.h>
#include <unistd.h>

#include <cerrno>
#include <cstdlib>

#include "base/ascii.h"
#include "base/error.h"
#include "base/file.h"
#include "base/utf8.h"

namespace walsift {
namespace {

std::string section_name(std::string_view text) {
  const std::size_t blank = text.find_first_of(" \t");
  if (blank == std::string_view::npos) return std::string(text);
  std::string_view name = trim(text.substr(blank));
  if (name.size() > 1 && (name[0] == '"' || name[0] == '\'') && name.back() == name[0]) {
    name = name.substr(1, name.size() - 2);
  }
  return fmt::format("{} {}", text.substr(0, blank), name);
}

std::map<std::string, AwsSection> read_aws_file(const char* variable, const char* usual) {
  std::string path = aws_variable(variable);
  if (path.empty()) path = usual;
  if (path.starts_with("~/")) path.replace(0, 1, aws_variable("HOME"));
  if (::access(path.c_str(), F_OK) != 0 && (errno == ENOENT || errno == ENOTDIR || errno == EACCES))
    return {};
  const std::string text = read_file(path);
  try {
    return parse_aws_file(text);
  } catch (Error& error) {
    error.locate('"' + path + '"');
    throw;
  }
}

}  // namespace

std::map<std::string, AwsSection> parse_aws_file(std::string_view text) {
  std::map<std::string, AwsSection> sections;
  AwsSection* section = nullptr;
  std::string parent;
  std::size_t parent_indent = 0, number = 0;
  for (text = without_byte_order_mark(text); !text.empty();) {
    const std::string_view whole = text.substr(0, text.find('\n')), line = trim(whole);
    text.remove_prefix(std::min(text.size(), whole.size() + 1));
    ++number;
    if (line.empty() || line[0] == '#' || line[0] == ';') continue;
    if (const std::size_t close = line.find(']'); line[0] == '[' && close != std::string_view::npos) {
      section = &sections[section_name(trim(line.substr(1, close - 1)))];
      parent.clear();
      continue;
    }
    const std::size_t sign = line.find_first_of("=:");
    if (section == nullptr || sign == std::string_view::npos) {
      throw Error(fmt::format("line {} is neither a [section] nor a setting in one", number),
                  "Write settings as NAME = VALUE, and save the file as UTF-8.");
    }
    const std::string key = to_lower(trim(line.substr(0, sign)));
    const std::string_view value = trim(line.substr(sign + 1));
    const auto indent = static_cast<std::size_t>(line.data() - whole.data());
    if (!parent.empty() && indent > parent_indent) {
      (*section)[fmt::format("{}.{}", parent, key)] = value;
    } else {
      (*section)[key] = value;
      parent = value.empty() ? key : "";
      parent_indent = indent;
    }
  }
  return sections;
}

std::string aws_variable(const char* name) {
  const char* const value = std::getenv(name);  // NOLINT(concurrency-mt-unsafe): nothing sets variables
  return std::string(trim(value != nullptr ? value : ""));
}

std::string aws_value(const AwsSection& section, const std::string& key) {
  const auto found = section.find(key);
  return found == section.end() ? "" : found->second;
}

AwsProfile AwsProfile::load() {
  AwsProfile profile{.name = aws_variable("AWS_PROFILE")};
  if (profile.name.empty()) profile.name = aws_variable("AWS_DEFAULT_PROFILE");
  if (profile.name.empty()) profile.name = "default";
  auto credentials = read_aws_file("AWS_SHARED_CREDENTIALS_FILE", "~/.aws/credentials");
  auto config = read_aws_file("AWS_CONFIG_FILE", "~/.aws/config");
  const std::string section = "profile " + profile.name;
  if (profile.name != "default" && !credentials.contains(profile.name) && !config.contains(section)) {
    throw Error(fmt::format("there is no AWS profile \"{}\"", profile.name),
                "Set AWS_PROFILE to one that ~/.aws/config or ~/.aws/credentials has.");
  }
  profile.credentials = credentials[profile.name];
  profile.config =
      config.contains(section) || profile.name != "default" ? config[section] : config["default"];
  profile.services = config["services " + aws_value(profile.config, "services")];
  return profile;
}

std::string AwsProfile::setting(const char* variable, const std::string& key) const {
  std::string value = variable != nullptr ? aws_variable(variable) : "";
  if (value.empty()) value = aws_value(credentials, key);
  return value.empty() ? aws_value(config, key) : value;
}

}  // namespace walsift
