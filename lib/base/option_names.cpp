#include "base/option_names.h"

#include <atomic>

namespace walsift {
namespace {

std::atomic<OptionNamer> option_namer = nullptr;

}  // namespace

void set_option_namer(OptionNamer namer) { option_namer = namer; }

std::string with_option_names(std::string_view pattern) {
  const OptionNamer namer = option_namer;
  std::string text;
  for (std::size_t open = 0; namer != nullptr && (open = pattern.find('<')) != std::string_view::npos;) {
    const std::size_t close = pattern.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789-", open + 1);
    const bool is_option = close != std::string_view::npos && close > open + 1 && pattern[close] == '>';
    text += pattern.substr(0, is_option ? open : open + 1);
    if (is_option) text += namer(pattern.substr(open + 1, close - open - 1));
    pattern.remove_prefix((is_option ? close : open) + 1);
  }
  return text += pattern;
}

}  // namespace walsift
