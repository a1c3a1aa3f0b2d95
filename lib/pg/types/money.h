// `money` is stored as a count of the currency's smallest unit. Only lc_monetary says which unit that is.
#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

#include "base/buffer.h"

namespace walsift {

struct MoneyFormat {
  static constexpr std::uint8_t kMaxDigits = 10;

  std::optional<std::uint8_t> digits;  // after the point; none if lc_monetary is not known
  bool dollars = false;                // printed as in the C locale, else as a plain number

  bool operator==(const MoneyFormat&) const = default;
};

// By a locale's name, with the GNU C library's digits. These are missing if the name is not known.
MoneyFormat money_format_of(std::string_view locale);

// Throws UnprintableValue if the format does not say what the units are worth.
void append_money(std::int64_t units, MoneyFormat format, Buffer& out);
// A plain amount, or what the C locale prints.
std::optional<std::int64_t> parse_money(std::string_view text, MoneyFormat format);

}  // namespace walsift
