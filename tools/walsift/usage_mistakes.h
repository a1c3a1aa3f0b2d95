// Messages for mistakes on the command line.
#pragma once

#include <span>

#include "command_spec.h"

namespace walsift {

// Each throws a UsageError that says what was probably meant.
[[noreturn]] void reject_command(const ProgramSpec& program, const std::string& typed);
[[noreturn]] void reject_word(const ProgramSpec& program, const CommandSpec& command,
                              const std::string& word);
[[noreturn]] void reject_missing_value(const OptionSpec& option);
[[noreturn]] void reject_missing_option(const CommandSpec& command, const OptionSpec& option);

// Throws a UsageError if the option is repeated, if a flag has a value, or if a value is the next option.
void check_values(const CommandSpec& command, const OptionSpec& option, std::span<const std::string> values);

// Throws a UsageError for a URL, which would be taken for a local folder such as "s3:".
void check_is_path(const std::string& name, const std::string& value);

// The same for an option that takes a path. It also throws if a time or a DSN goes on in `rest`, the words
// after it, which would be taken for archives.
void check_option_value(const OptionSpec& option, const std::string& value,
                        std::span<const std::string> rest);

// Throws a UsageError unless `value` is one of the choices.
void check_choice(const std::string& option, const std::vector<std::string>& choices,
                  const std::string& value);

}  // namespace walsift
