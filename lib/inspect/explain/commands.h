// The SQL of remedies.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "inspect/explain/transactions.h"

// The SQL that remedies print. Names come from a log, and are quoted.

namespace walsift {

using Commands = std::vector<std::string>;

// For 15 and later. Without the subscription's name, psql looks it up by its replication origin.
Commands skip_commands(const std::string& subscription, const std::string& origin, Lsn finish);
// For any major. Passes the first of `candidates` that the subscription has yet to apply, provided that it
// has applied all before `searched_from`.
Commands advance_origin_commands(const std::string& subscription,
                                 const std::vector<FoundTransaction>& candidates, Lsn searched_from);
// To the end of the WAL, or just past a commit.
Commands advance_slot_commands(const std::string& slot, std::optional<Lsn> commit);
// Just past `failing`, provided that the consumer has confirmed all before it.
Commands advance_read_slot_commands(const std::string& slot, const FoundTransaction& failing);
// The log gives no schema, so this takes the one table of that name that is still to be copied, unless
// another subscription fills it too.
Commands empty_table_commands(const std::string& subscription, const std::string& table);
Commands full_identity_commands(const std::string& table);
Commands list_publications_commands(const std::string& table);
std::string enable_command(const std::string& subscription);
Commands show_prepared_commands(const std::string& gid);
// `verb` is COMMIT or ROLLBACK.
std::string end_prepared_command(std::string_view verb, const std::string& gid);

}  // namespace walsift
