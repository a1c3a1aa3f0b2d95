#include "inspect/explain/commands.h"

#include <fmt/core.h>

#include "pg/sql_quoting.h"

namespace walsift {
namespace {

std::string as_sql_name(std::string_view name) {
  Buffer out;
  append_sql_name(out, name);
  return std::string(out.text());
}

std::string as_sql_string(std::string_view text) {
  Buffer out;
  append_sql_string(out, text);
  return std::string(out.text());
}

// pg_subscription is shared by all databases, and a name is unique only within one.
std::string subscription_condition(const std::string& subscription) {
  return fmt::format(
      "subname = {} AND subdbid = (SELECT oid FROM pg_database WHERE datname = current_database())",
      as_sql_string(subscription));
}

}  // namespace

Commands skip_commands(const std::string& subscription, const std::string& origin, Lsn finish) {
  if (!subscription.empty())
    return {
        fmt::format("ALTER SUBSCRIPTION {} SKIP (lsn = '{}');", as_sql_name(subscription), finish.text())};
  return {fmt::format(
      "SELECT format('ALTER SUBSCRIPTION %I SKIP (lsn = %L)', subname, '{}') FROM pg_subscription WHERE "
      "'pg_' || oid = {} \\gexec",
      finish.text(), as_sql_string(origin))};
}

Commands advance_origin_commands(const std::string& subscription,
                                 const std::vector<FoundTransaction>& candidates, Lsn searched_from) {
  std::string positions;
  for (const FoundTransaction& candidate : candidates)
    positions += (positions.empty() ? "" : ",") + (candidate.end + 1).text();
  return {
      fmt::format("ALTER SUBSCRIPTION {} DISABLE;", as_sql_name(subscription)),
      fmt::format(
          "SELECT pg_sleep(2) FROM pg_stat_subscription WHERE subname = {} AND pid IS NOT NULL LIMIT 1;",
          as_sql_string(subscription)),
      "SELECT pg_replication_origin_advance(external_id, past) FROM (",
      "  SELECT external_id, past",
      fmt::format("  FROM pg_replication_origin_status, pg_subscription s, unnest('{{{}}}'::pg_lsn[]) past",
                  positions),
      fmt::format("  WHERE {}", subscription_condition(subscription)),
      fmt::format("    AND external_id = 'pg_' || s.oid AND remote_lsn NOT BETWEEN '0/1' AND '{}'",
                  searched_from.text()),
      "    AND remote_lsn < past ORDER BY past LIMIT 1) failing;",
      enable_command(subscription)};
}

Commands advance_slot_commands(const std::string& slot, std::optional<Lsn> commit) {
  return {fmt::format("SELECT pg_replication_slot_advance({}, {});", as_sql_string(slot),
                      commit ? as_sql_string((*commit + 1).text()) : "pg_current_wal_lsn()")};
}

Commands advance_read_slot_commands(const std::string& slot, const FoundTransaction& failing) {
  return {fmt::format("SELECT pg_replication_slot_advance(slot_name, '{}') FROM pg_replication_slots",
                      (failing.end + 1).text()),
          fmt::format("  WHERE slot_name = {} AND confirmed_flush_lsn > '{}';", as_sql_string(slot),
                      failing.previous.text())};
}

// ONLY spares the table's heirs, and is refused for one with partitions.
Commands empty_table_commands(const std::string& subscription, const std::string& table) {
  return {"SELECT 'TRUNCATE ' || min(CASE relkind WHEN 'p' THEN '' ELSE 'ONLY ' END || srrelid::regclass)",
          "  FROM pg_subscription_rel JOIN pg_subscription s ON s.oid = srsubid",
          "    JOIN pg_class c ON c.oid = srrelid",
          fmt::format("  WHERE subname = {} AND relname = {} AND srsubstate IN ('i', 'd')",
                      as_sql_string(subscription), as_sql_string(table)),
          "    AND c.oid NOT IN (SELECT srrelid FROM pg_subscription_rel WHERE srsubid <> s.oid)",
          "  HAVING count(*) = 1 \\gexec"};
}

Commands full_identity_commands(const std::string& table) {
  return {"SELECT format('ALTER TABLE %I.%I REPLICA IDENTITY FULL', min(schemaname::text), tablename)",
          fmt::format("  FROM pg_publication_tables WHERE tablename = {}", as_sql_string(table)),
          "  GROUP BY tablename HAVING count(DISTINCT schemaname) = 1 \\gexec"};
}

Commands list_publications_commands(const std::string& table) {
  return {fmt::format("SELECT * FROM pg_publication_tables WHERE tablename = {};", as_sql_string(table))};
}

std::string enable_command(const std::string& subscription) {
  return fmt::format("ALTER SUBSCRIPTION {} ENABLE;", as_sql_name(subscription));
}

Commands show_prepared_commands(const std::string& gid) {
  return {fmt::format("SELECT * FROM pg_prepared_xacts WHERE gid = {};", as_sql_string(gid))};
}

std::string end_prepared_command(std::string_view verb, const std::string& gid) {
  return fmt::format("{} PREPARED {}", verb, as_sql_string(gid));
}

}  // namespace walsift
