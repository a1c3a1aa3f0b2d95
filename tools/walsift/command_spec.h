// The description of the commands and their options.
#pragma once

#include <algorithm>
#include <deque>
#include <string>
#include <vector>

namespace walsift {

// What the commands take, as they declared it. Man pages, completion and advice on mistakes come from this.

struct OptionSpec {
  std::string name;  // with its dashes
  char letter = 0;
  std::string value;  // its name in the help; empty for a flag
  std::string help;
  std::vector<std::string> choices;
  bool repeats = false;
  bool value_is_optional = false;  // and then only counts after an equals sign
  bool required = false;

  bool needs_value() const { return !value.empty() && !value_is_optional; }
  bool takes_path() const { return value == "FILE" || value == "DIR" || value == "PATH"; }
};

struct CommandSpec {
  std::string name;
  std::string description;
  std::string operands, operands_help;
  std::vector<OptionSpec> options;
  std::string footer;

  bool has_option(const std::string& long_name) const {
    return std::ranges::find(options, long_name, &OptionSpec::name) != options.end();
  }
};

struct ProgramSpec {
  std::string description;
  std::string version;
  std::deque<CommandSpec> commands;
};

}  // namespace walsift
