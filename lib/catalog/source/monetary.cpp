#include "catalog/source/monetary.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>

#include "base/digits.h"
#include "base/error.h"
#include "catalog/source/connection.h"

namespace walsift {
namespace {

// Statements that are sent together are one transaction.
QueryResult query_in_catalog(Connection& connection, const std::string& sql) {
  return connection.query("SET LOCAL search_path = pg_catalog, pg_temp; " + sql);
}

// The server's C library has the last word on the digits.
MoneyFormat query_locale(Connection& connection, const std::string& locale) {
  Buffer hex;
  append_hex(hex, to_bytes(locale));
  try {
    const QueryResult result = query_in_catalog(
        connection, fmt::format("SELECT set_config('lc_monetary', convert_from(decode('{}', 'hex'), "
                                "'SQL_ASCII'), true); SELECT scale(1::money::numeric)",
                                hex.text()));
    const auto digits = static_cast<std::uint8_t>(result.integer(0, 0));
    return {digits, digits == 2 && money_format_of(locale).dollars};
  } catch (const Error&) {
    return {};  // a setting may name a locale that this machine lacks
  }
}

}  // namespace

MoneyFormat money_format_from(const MonetarySettings& settings,
                              const std::function<MoneyFormat(const std::string&)>& format_of_locale) {
  std::map<Oid, const MonetarySettings::Override*> by_role;
  for (const MonetarySettings::Override& each : settings.overrides) {
    if (each.for_this_database || !by_role.contains(each.role)) by_role[each.role] = &each;
  }
  const auto for_all = by_role.find(Oid{});
  if (for_all == by_role.end() && !settings.server) return {};
  const MoneyFormat format =
      format_of_locale(for_all != by_role.end() ? for_all->second->locale : settings.server.value_or(""));
  const bool agreed = std::ranges::all_of(by_role, [&](const auto& entry) {
    return format_of_locale(entry.second->locale).digits == format.digits;
  });
  return agreed ? format : MoneyFormat{};
}

MoneyFormat query_money_format(Connection& connection) {
  MonetarySettings settings;
  const QueryResult own = query_in_catalog(connection, R"(
    SELECT setting FROM pg_settings
    WHERE name = 'lc_monetary' AND source NOT IN ('user', 'database user', 'client', 'session'))");
  if (own.rows() > 0) settings.server = own.text(0, 0);
  const QueryResult overrides = query_in_catalog(connection, R"(
    SELECT setdatabase <> 0, setrole, substr(setting, length('lc_monetary=') + 1)
    FROM pg_db_role_setting, unnest(setconfig) setting
    WHERE starts_with(setting, 'lc_monetary=')
      AND setdatabase IN (0, (SELECT oid FROM pg_database WHERE datname = current_database())))");
  for (int i = 0; i < overrides.rows(); ++i) {
    settings.overrides.push_back({overrides.text(i, 0) == "t", static_cast<Oid>(overrides.integer(i, 1)),
                                  std::string(overrides.text(i, 2))});
  }
  return money_format_from(settings,
                           [&](const std::string& locale) { return query_locale(connection, locale); });
}

bool uses_money(const Catalog& catalog) {
  const auto is_money = [](Oid type) { return type == Oid{790} || type == Oid{791}; };  // or its array
  return std::ranges::any_of(catalog.all<AttributeRow>(),
                             [&](const auto& entry) { return is_money(entry.second.type); }) ||
         std::ranges::any_of(catalog.all<TypeRow>(),
                             [&](const auto& entry) { return is_money(entry.second.base); }) ||
         std::ranges::any_of(catalog.all<RangeRow>(),
                             [&](const auto& entry) { return is_money(entry.second.subtype); });
}

}  // namespace walsift
