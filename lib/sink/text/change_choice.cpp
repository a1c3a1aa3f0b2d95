#include "sink/text/change_choice.h"

#include <fmt/format.h>

#include "base/option_names.h"

namespace walsift {

void ChangeChoice::require_xids(const std::set<Xid>& found) const {
  std::vector<std::uint32_t> missing;
  for (const Xid xid : xids) {
    if (!found.contains(xid)) missing.push_back(raw(xid));
  }
  if (missing.empty()) return;
  throw Error(worded("<xid> {} has no committed change among those chosen", fmt::join(missing, ",")),
              fmt::format("`walsift txns --xid {}` shows what became of it, if the archive has it yet. A "
                          "savepoint's changes have its transaction's xid.",
                          missing.front()));
}

}  // namespace walsift
