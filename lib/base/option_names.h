// What messages call the user's options. The library writes one as <start>, and each program that shows its
// messages has its own names for them.
#pragma once

#include <fmt/core.h>

#include <string>
#include <string_view>

namespace walsift {

using OptionNamer = std::string (*)(std::string_view option);

// For the whole process. Until it is called, options keep their angle brackets.
void set_option_namer(OptionNamer namer);

std::string with_option_names(std::string_view pattern);

// As fmt::format. Options are named in the pattern alone, so users' text in the arguments stays as it is.
template <class... Arguments>
std::string worded(fmt::format_string<Arguments...> pattern, Arguments&&... arguments) {
  const fmt::string_view text = pattern;
  return fmt::vformat(with_option_names({text.data(), text.size()}), fmt::make_format_args(arguments...));
}

}  // namespace walsift
