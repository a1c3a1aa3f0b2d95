#include "rows/filter/wildcard.h"

#include <algorithm>

namespace walsift {

bool Wildcard::is_literal() const {
  return std::ranges::all_of(steps_, [](std::int16_t step) { return step >= 0; });
}

// After a mismatch only the latest "any text" needs to take one more character, so no input is exponential.
bool Wildcard::matches(std::string_view text, const Encoding* encoding) const {
  const auto skip_character = [encoding](std::string_view& rest) {
    const std::size_t size = encoding != nullptr ? encoding->character_size(rest) : utf8_character_size(rest);
    rest.remove_prefix(std::clamp<std::size_t>(size, 1, rest.size()));
  };
  std::span<const std::int16_t> steps = steps_;
  std::optional<std::span<const std::int16_t>> retry_steps;
  std::string_view retry_text;
  while (!text.empty()) {
    if (!steps.empty() && steps.front() == kAnyText) {
      retry_steps = steps.subspan(1);
      retry_text = text;
    } else if (!steps.empty() && steps.front() == kAnyCharacter) {
      skip_character(text);
    } else if (!steps.empty() && steps.front() == static_cast<std::uint8_t>(text.front())) {
      text.remove_prefix(1);
    } else if (retry_steps) {
      skip_character(retry_text);
      text = retry_text;
      steps = *retry_steps;
      continue;
    } else {
      return false;
    }
    steps = steps.subspan(1);
  }
  return std::ranges::all_of(steps, [](std::int16_t step) { return step == kAnyText; });
}

std::string Wildcard::text() const {
  std::string text;
  for (const std::int16_t step : steps_) {
    const char wildcard = step == kAnyText ? '*' : '?';
    text += step < 0 ? wildcard : static_cast<char>(step);
  }
  return text;
}

}  // namespace walsift
