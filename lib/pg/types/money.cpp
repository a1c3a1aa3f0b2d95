#include "pg/types/money.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <charconv>

#include "base/ascii.h"
#include "base/human.h"
#include "base/option_names.h"
#include "pg/types/type.h"

namespace walsift {
namespace {

// Each word is a territory, or a locale that differs from the others of its territory.
constexpr auto kMoneyDigits = std::to_array<std::pair<std::uint8_t, std::string_view>>({
    {0, " AF ER IR IS JP KR VN eu_ES@euro sr_RS@latin "},
    {3, " AE AL BH BT DZ EG IQ JO KW LB LY MA OM QA SD SS SY TN YE "},
    {2,
     " AD AG AM AR AT AU AW AZ BA BD BE BG BO BR BW BY CA CD CH CL CN CO CR CU CW CY CZ DE DJ DK DO EC EE ES"
     " ET FI FJ FO FR GB GE GH GL GR GT HK HN HR HT HU ID IE IL IN IT KE KG KH KZ LA LI LK LT LU LV ME MG MK"
     " MM MN MT MU MV MX MY NG NI NL NO NP NU NZ PA PE PG PH PK PL PR PT PY RO RS RU RW SA SC SE SG SI SK SN"
     " SO SV TH TJ TM TO TR TW TZ UA UG US UY UZ VE VU WS ZA ZM ZW kab_DZ rif_MA "},
});

// These print money just as C does.
constexpr auto kDollarLocales =
    std::to_array<std::string_view>({"C", "POSIX", "en_US", "es_US", "en_CA", "en_AU", "en_NZ", "en_AG",
                                     "en_ZW", "en-US", "English_United States"});

std::optional<std::uint8_t> listed_digits(std::string_view word) {
  for (const auto& [digits, words] : kMoneyDigits) {
    if (words.find(fmt::format(" {} ", word)) != std::string_view::npos) return digits;
  }
  return std::nullopt;
}

}  // namespace

// language_TERRITORY[.codeset][@modifier]
MoneyFormat money_format_of(std::string_view locale) {
  const std::string_view name = locale.substr(0, locale.find_first_of(".@"));
  if (std::ranges::count(kDollarLocales, name) != 0) return {.digits = 2, .dollars = true};
  const std::size_t joint = name.find('_');
  if (joint == std::string_view::npos || name.size() != joint + 3) return {};
  const std::string_view modifier = locale.substr(std::min(locale.find('@'), locale.size()));
  const std::optional<std::uint8_t> own = listed_digits(fmt::format("{}{}", name, modifier));
  return {.digits = own ? own : listed_digits(name.substr(joint + 1))};
}

void append_money(std::int64_t units, MoneyFormat format, Buffer& out) {
  if (!format.dollars && !format.digits) {
    throw UnprintableValue(worded("money is stored without its decimal point, and the snapshot or backup "
                                  "does not show one lc_monetary "
                                  "that places it; name the application's with <lc-monetary>"),
                           "`SHOW lc_monetary` tells it, and `walsift snapshot --dsn` records it.");
  }
  const unsigned digits = format.dollars ? 2 : format.digits.value_or(0);
  std::uint64_t whole_unit = 1;
  for (unsigned i = 0; i < digits; ++i) whole_unit *= 10;
  const auto size = units < 0 ? 0 - static_cast<std::uint64_t>(units) : static_cast<std::uint64_t>(units);
  if (units < 0) out.append('-');
  if (format.dollars) out.append('$');
  out.append(format.dollars ? count_text(size / whole_unit) : std::to_string(size / whole_unit));
  if (digits > 0) out.append(fmt::format(".{:0{}}", size % whole_unit, digits));
}

std::optional<std::int64_t> parse_money(std::string_view text, MoneyFormat format) {
  text = trim(text);
  const bool negative = consume(text, "-");
  const bool dollars = consume(text, "$");
  if (!dollars && !format.digits) return std::nullopt;
  const std::size_t digits = dollars ? 2 : format.digits.value_or(0);
  const std::size_t point = std::min(text.find('.'), text.size());
  std::string number(text.substr(0, point));
  if (dollars) std::erase(number, ',');  // elsewhere a comma may be the decimal point
  std::string fraction(text.substr(std::min(point + 1, text.size())));
  if (number.empty() || fraction.find_first_not_of('0', digits) != std::string::npos) return std::nullopt;
  fraction.resize(digits, '0');
  number += fraction;
  if (!std::ranges::all_of(number, is_digit)) return std::nullopt;
  if (negative) number.insert(0, 1, '-');
  std::int64_t units = 0;
  const bool fits = std::from_chars(number.data(), number.data() + number.size(), units).ec == std::errc{};
  return fits ? std::optional(units) : std::nullopt;
}

}  // namespace walsift
