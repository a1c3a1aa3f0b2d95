// Quoting for shell commands that are printed or run.
#pragma once

#include <string>
#include <string_view>

namespace walsift {

// The text as one word of a shell command, in quotes if it needs them.
std::string shell_word(std::string_view text);

}  // namespace walsift
