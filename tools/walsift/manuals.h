// Man pages and shell completion.
#pragma once

#include "command_spec.h"

namespace walsift {

// Writes man/man1, bash-completion and zsh into a folder that is laid out like /usr/share.
void write_manuals(const ProgramSpec& program, const std::string& folder);

}  // namespace walsift
