// Patterns with wildcards.
#pragma once

#include <compare>
#include <string_view>
#include <vector>

#include "pg/types/encoding.h"

namespace walsift {

// The matcher behind both table patterns and LIKE.
class Wildcard {
 public:
  void add_literal(char byte) { steps_.push_back(static_cast<std::uint8_t>(byte)); }
  void add_any_character() { steps_.push_back(kAnyCharacter); }
  void add_any_text() { steps_.push_back(kAnyText); }

  bool empty() const { return steps_.empty(); }
  bool is_literal() const;
  // `text` is in `encoding`, or else in UTF-8.
  bool matches(std::string_view text, const Encoding* encoding = nullptr) const;
  std::string text() const;  // with * and ?

  auto operator<=>(const Wildcard&) const = default;

 private:
  static constexpr std::int16_t kAnyCharacter = -1;
  static constexpr std::int16_t kAnyText = -2;

  std::vector<std::int16_t> steps_;  // a byte, or one of the above
};

}  // namespace walsift
