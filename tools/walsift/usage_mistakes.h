#pragma once

#include <span>

#include "command_spec.h"

namespace walsift {

// Throws a UsageError for the first word that is no command or option, and for an option that lacks its
// value, has one too many, or is missing or repeated.
void check_usage(const ProgramSpec& program, std::span<const std::string> words);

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
