#include "inspect/txns/transaction_json.h"

#include "inspect/common/fields_json.h"
#include "pg/time.h"

namespace walsift {
namespace {

void add_table(const TableRows& table, Fields& fields) {
  if (table.name != nullptr) {
    fields.add("schema", std::string_view(table.name->file->name.schema));
    fields.add("table", std::string_view(table.name->file->name.name));
  } else {
    fields.add("file", table.file);
  }
  fields.add("inserted", table.rows.inserted);
  fields.add("updated", table.rows.updated);
  fields.add("deleted", table.rows.deleted);
}

void add_ddl(const Ddl& step, Fields& fields) {
  fields.add("action", action_name(step.action));
  fields.add("kind", step.kind);
  fields.add("name", std::string_view(step.name));
  if (!step.detail.empty()) fields.add("detail", std::string_view(step.detail));
}

}  // namespace

void print_transaction_json(const Transaction& transaction, const Advice& advice, Fields& fields,
                            Buffer& out) {
  fields.clear();
  fields.add("xid", transaction.xid);
  fields.add("outcome", outcome_name(transaction.outcome));
  if (!transaction.database.empty()) fields.add("database", std::string_view(transaction.database));
  if (transaction.lsn) fields.add("lsn", *transaction.lsn);
  if (transaction.time) fields.add("time", RecordField::Time{*transaction.time});
  if (transaction.first_lsn) fields.add("first_lsn", *transaction.first_lsn);
  fields.add("min_seconds", static_cast<double>(transaction.min_duration) / kMicrosPerSecond);
  fields.add("size", transaction.size);
  fields.add("subtransactions", transaction.subxids.size());
  if (transaction.partial) fields.add("partial", true);
  if (transaction.gid) fields.add("gid", std::string_view(*transaction.gid));
  const auto add_rows = [&](const TableRows& table) { add_table(table, fields); };
  fields.add_objects("tables", transaction.tables, add_rows);
  fields.add_objects("ddl", transaction.ddl, [&](const Ddl& step) { add_ddl(step, fields); });
  if (!transaction.catalogs.empty()) fields.add_objects("catalogs", transaction.catalogs, add_rows);
  if (transaction.loses_data()) {
    fields.add_object("recovery_target", [&] {
      fields.add("lsn", transaction.stop_lsn);
      fields.add("inclusive", false);
      fields.add("timeline", transaction.timeline);
    });
  }
  const std::optional<std::string> undo = advice.undo_command(transaction);
  if (undo) fields.add("undo", std::string_view(*undo));
  const std::optional<Rescue> rescue = advice.rescue(transaction);
  if (rescue) fields.add("extract", std::string_view(rescue->command));
  out.append('{');
  print_json_members(fields, out);
  out.append("}\n");
}

}  // namespace walsift
