// Which lc_monetary the sessions of a database have.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "catalog/catalog.h"

namespace walsift {

class Connection;

struct MonetarySettings {
  // From pg_db_role_setting, for this database or for all.
  struct Override {
    bool for_this_database = false;
    Oid role{};  // 0 for all
    std::string locale;
  };

  std::optional<std::string> server;  // the configuration's, if that can be seen
  std::vector<Override> overrides;
};

// The database's own. It has no digits if some role has others, as WAL does not say who wrote a value.
MoneyFormat money_format_from(const MonetarySettings& settings,
                              const std::function<MoneyFormat(const std::string&)>& format_of_locale);

// Call it outside a transaction.
MoneyFormat query_money_format(Connection& connection);

// Whether a column or a type of the user's holds money.
bool uses_money(const Catalog& catalog);

}  // namespace walsift
