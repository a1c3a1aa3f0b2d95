// The file of --config: options, and the design of tables.
#pragma once

#include <functional>
#include <map>
#include <string>
#include <vector>

#include "command_spec.h"
#include "sink/columnar/design.h"

namespace walsift {

inline constexpr const char* kConfigOption = "--config";

// One file serves all of these commands: each passes over the keys that only the others have.
bool shares_config(std::string_view command);

// Every mistake is a UsageError that names the file and the line.
class ConfigFile {
 public:
  ConfigFile(std::string path, const ProgramSpec& program);

  bool has(const OptionSpec& option) const;
  // Calls `take` with each value of the option, as the command line would. Paths count from the file's
  // folder.
  void give(const OptionSpec& option, const std::function<void(const std::string&)>& take) const;
  // `archive`, or `out` for a command that takes an export's folder.
  std::vector<std::string> operands(const CommandSpec& command) const;
  const std::vector<TableDesign>& designs() const { return designs_; }

 private:
  struct Key {
    std::string place;
    std::vector<std::string> values;
    bool is_boolean = false;
    bool is_a_choice = false;  // of some command; `format` has other ones for each
  };

  std::string located(const std::string& path) const;

  std::string path_;
  std::map<std::string, Key> keys_;
  std::vector<TableDesign> designs_;
};

}  // namespace walsift
