// Changes in the envelope of Debezium's PostgreSQL connector, with no schema part; see docs/streams.md.

#include <fmt/core.h>

#include <algorithm>
#include <chrono>

#include "base/digits.h"
#include "base/error.h"
#include "base/json_text.h"
#include "pg/time.h"
#include "sink/text/debezium_forms.h"
#include "sink/text/debezium_values.h"
#include "sink/text/printer.h"

namespace walsift {
namespace {

struct DebeziumPlan {
  std::string names;
  std::vector<std::string> members;  // "name":
};

DebeziumPlan compile_debezium(const Table& table) {
  DebeziumPlan plan{
      fmt::format(R"(,"schema":{},"table":{},"txId":)", json_string(table.schema), json_string(table.name))};
  for (const Column& column : table.columns) plan.members.push_back(json_string(column.name) + ":");
  return plan;
}

std::int64_t micros_of_now() {
  const auto now = std::chrono::system_clock::now().time_since_epoch();
  return std::chrono::duration_cast<std::chrono::microseconds>(now).count();
}

void append_fine_times(Buffer& out, std::int64_t micros) {
  out.append(R"(,"ts_us":)");
  append_integer(out, micros);
  out.append(R"(,"ts_ns":)");
  append_integer(out, micros);
  if (micros != 0) out.append("000");
}

class DebeziumPrinter final : public ChangePrinter {
 public:
  explicit DebeziumPrinter(std::string database) : database_(std::move(database)) {}

  void print(const ChangeBatch& batch, const Change& change, const FilteredRow& row, Printout& out) override {
    if (const Message* const message = change.message()) return append_message(change, *message, out.text);
    const auto event = [&](char op, Image before, Image after) {
      const DebeziumPlan& plan = plans_.get(batch, *change.table, compile_debezium);
      out.text.append(R"({"before":)");
      append_image(*change.table, plan, row, before, out);
      out.text.append(R"(,"after":)");
      append_image(*change.table, plan, row, after, out);
      append_source(change, plan.names, op == 'r', out.text);
      append_ending(op, out.text);
    };
    if (row.op == Op::kUpdate || row.op == Op::kDelete) require_key(*change.table, row);
    switch (row.op) {
      case Op::kInsert: return event('c', {}, row.after);
      case Op::kDelete: return event('d', row.before, {});
      case Op::kReload: return event('r', {}, row.after);
      case Op::kTruncate: return event('t', {}, {});
      case Op::kUpdate:
        if (!changes_key(*change.table, row)) return event('u', row.before, row.after);
        event('d', row.before, {});
        return event('c', {}, row.after);
      case Op::kDdl:
        if (change.notice->action == DdlAction::kRewrite) event('t', {}, {});
        return;
      case Op::kGap: out.warnings.insert(gap_warning(*change.notice)); return;
    }
  }

 private:
  using Image = std::optional<std::span<const Value>>;

  static void require_key(const Table& table, const FilteredRow& row) {
    for (const std::size_t i : table.key) {
      if (std::ranges::binary_search(row.columns, i)) continue;
      throw UsageError(fmt::format("the column {} of {} is left out, but Debezium's events name rows by it",
                                   table.columns[i].name, table.qualified_name()),
                       "Choose all the columns of its key.");
    }
  }

  static bool changes_key(const Table& table, const FilteredRow& row) {
    return std::ranges::any_of(table.key, [&](std::size_t i) {
      const Value &before = row.before[i], &after = row.after[i];
      return before.state != Value::State::kUnknown && after.state != Value::State::kUnknown &&
             !is_unchanged(before, after);
    });
  }

  void append_image(const Table& table, const DebeziumPlan& plan, const FilteredRow& row, Image image,
                    Printout& out) {
    if (!image) return out.text.append("null");
    out.text.append('{');
    const std::size_t opening = out.text.size();
    for (const std::size_t i : row.columns) {
      const std::size_t start = out.text.size();
      if (start != opening) out.text.append(',');
      out.text.append(plan.members[i]);
      if (!append_column(table, table.columns[i], (*image)[i], out)) out.text.truncate(start);
    }
    out.text.append('}');
  }

  // False if the column is to be left out.
  bool append_column(const Table& table, const Column& column, const Value& value, Printout& out) {
    const std::size_t start = out.text.size();
    try {
      if (value.state != Value::State::kUnknown) {
        values_.append(*column.type, column.typmod, value, out.text);
        return true;
      }
    } catch (const UnprintableValue& error) {
      out.warnings.insert(unprintable_warning(table, column, error));
      out.text.truncate(start);
    }
    out.lacks_value = true;
    return append_debezium_placeholder(*column.type, out.text);
  }

  void append_message(const Change& change, const Message& message, Buffer& out) const {
    out.append(R"({"op":"m","ts_ms":)");
    append_integer(out, micros_of_now() / 1000);
    append_source(change, R"(,"schema":"","table":"","txId":)", false, out);
    out.append(R"(,"message":{"prefix":)");
    append_json_string(out, to_utf8(*message.encoding, message.prefix));
    out.append(R"(,"content":)");
    append_base64_string(out, to_bytes(message.content));
    out.append("}}\n");
  }

  void append_source(const Change& change, std::string_view names, bool is_read, Buffer& out) const {
    const Commit& commit = change.commit;
    const std::int64_t micros = commit.xid == Xid{} ? 0 : commit.time + kUnixMicrosAtEpoch;
    const Lsn lsn = commit.xid == Xid{} ? commit.lsn : change.lsn;
    out.append(R"(,"source":{"version":")" WALSIFT_VERSION
               R"(","connector":"postgresql","name":"walsift","ts_ms":)");
    append_integer(out, micros / 1000);
    out.append(is_read ? R"(,"snapshot":"true","db":)" : R"(,"snapshot":"false","db":)");
    append_json_string(out, commit.database != nullptr ? *commit.database : database_);
    out.append(R"(,"sequence":"[\")");
    append_integer(out, commit.lsn.value);
    out.append(R"(\",\")");
    append_integer(out, lsn.value);
    out.append(R"(\"]")");
    append_fine_times(out, micros);
    out.append(names);
    if (commit.xid == Xid{}) {
      out.append("null");
    } else {
      append_integer(out, raw(commit.xid));
    }
    out.append(R"(,"lsn":)");
    append_integer(out, lsn.value);
    out.append(R"(,"xmin":null,"origin":null,"origin_lsn":null})");
  }

  static void append_ending(char op, Buffer& out) {
    const std::int64_t micros = micros_of_now();
    out.append(R"(,"transaction":null,"op":")");
    out.append(op);
    out.append(R"(","ts_ms":)");
    append_integer(out, micros / 1000);
    append_fine_times(out, micros);
    out.append("}\n");
  }

  const std::string database_;
  PlanCache<DebeziumPlan> plans_;
  DebeziumValues values_;
};

}  // namespace

std::unique_ptr<ChangePrinter> make_debezium_printer(std::string database) {
  return std::make_unique<DebeziumPrinter>(std::move(database));
}

}  // namespace walsift
