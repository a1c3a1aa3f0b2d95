// Statements that turn one image of a row into the other.

#include <fmt/core.h>

#include <algorithm>
#include <numeric>

#include "pg/time.h"
#include "print/ddl_text.h"
#include "print/printer.h"
#include "print/sql_quoting.h"

namespace walsift {
namespace {

using Image = std::span<const Value>;
using Columns = std::span<const std::size_t>;

bool is_integer(const Type& type) {
  return type.kind == TypeKind::kInt2 || type.kind == TypeKind::kInt4 || type.kind == TypeKind::kInt8;
}

// PostgreSQL finds no `=` between these and a plain literal.
bool compares_with_literal(const Type& type) {
  return type.kind != TypeKind::kComposite && (type.kind != TypeKind::kEnum || type.oid == type.base_oid);
}

// For other types, equal values can differ (1.0 and 1.00), or there is no `=` at all.
bool equal_means_identical(const Type& type) {
  using enum TypeKind;
  constexpr std::array kExact{kBool, kInt2, kInt4,      kInt8,        kOid,  kReference,
                              kUuid, kDate, kTimestamp, kTimestampTz, kBytea};
  return std::ranges::count(kExact, type.kind) != 0;
}

class SqlPrinter final : public ChangePrinter {
 public:
  explicit SqlPrinter(bool undo) : undo_(undo) {}

  void heading(const Commit& commit, Buffer& out) override {
    if (commit.xid == Xid{}) return;
    out.append(fmt::format("\n-- {}xid {}, committed at {}, {}\n", undo_ ? "undo " : "", raw(commit.xid),
                           commit.lsn.text(), timestamp_text(commit.time)));
  }

  void print(const ChangeBatch& batch, const Change& change, const FilteredRow& row, Printout& out) override {
    change_ = &change;
    out_ = &out.text;
    named_ = &out.named;
    if (change.op == Op::kGap)
      throw Error(place(), "the script would be incomplete: " + change.notice->reason, change.notice->remedy);
    if (table().kind == 'm') {
      out.warnings.insert(
          fmt::format("left out {}: refresh this materialized view afterwards", table().qualified_name()));
    } else if (change.op == Op::kDdl) {
      note_ddl(*change.notice, out);
    } else if (change.op == Op::kTruncate) {
      if (undo_) refuse_loss("truncated");
      begin("DELETE FROM ONLY ");  // TRUNCATE refuses a table that a foreign key points to
      out_->append(";\n");
    } else if (undo_) {
      undo(batch, row);
    } else {
      move(row.before, row.after, row.has_before(), row.has_after(), row.columns);
    }
  }

 private:
  const Table& table() const { return *change_->table; }
  std::string place() const { return "at " + change_->lsn.text(); }

  [[noreturn]] void refuse_loss(std::string_view verb) const {
    throw Error(
        place(),
        fmt::format("{} was {}, and the WAL does not hold the rows that it had", table().qualified_name(),
                    verb),
        fmt::format(
            "Restore a backup with recovery_target_lsn = '{}' and recovery_target_inclusive = off, or "
            "leave this change out with --xid, --table or --op.",
            change_->commit.lsn.text()));
  }

  void note_ddl(const Notice& notice, Printout& out) {
    const bool rewrite = notice.action == DdlAction::kRewrite;
    if (undo_ && (rewrite || !notice.after)) refuse_loss(rewrite ? "rewritten" : "dropped");
    const std::string what =
        fmt::format("{} {} {}", action_name(notice.action), table().qualified_name(), describe_ddl(notice));
    if (rewrite || !notice.after ||
        (notice.before && !keeps_names_and_types(*notice.before, *notice.after))) {
      throw Error(place(), "no one script suits the table both before and after this schema change: " + what,
                  fmt::format("Split the range at {}, or get the rows alone with --op insert,update,delete.",
                              change_->commit.lsn.text()));
    }
    out_->append("-- left out: " + printable(what) + "\n");
    out.warnings.insert("the script leaves out schema changes; its comments name them");
  }

  // The filter chooses which changes to undo. It must not turn one into another. A column list counts only
  // where the row can still be found, and keeps its other values.
  void undo(const ChangeBatch& batch, const FilteredRow& row) {
    const Change& change = *change_;
    if (change.op == Op::kReload) refuse_loss("rewritten");
    all_columns_.resize(table().columns.size());
    std::iota(all_columns_.begin(), all_columns_.end(), 0);
    const Image from = row.op != change.op ? reader_.after(batch, change) : row.after;
    const Image to = row.op != change.op ? reader_.before(batch, change) : row.before;
    const bool stays_in_place =
        change.op == Op::kUpdate && is_found_by_key() && !changes_identity(from, to, all_columns_) &&
        std::ranges::all_of(table().key, [&](std::size_t i) { return is_unchanged(from[i], to[i]); });
    move(from, to, change.has_after(), change.has_before(), stays_in_place ? row.columns : all_columns_);
  }

  bool is_found_by_key() const { return !table().key.empty() && !table().key_deferrable; }

  // An identity column that is GENERATED ALWAYS can be given a value only by an insert.
  bool changes_identity(Image from, Image to, Columns columns) const {
    return std::ranges::any_of(columns, [&](std::size_t i) {
      return table().columns[i].identity == 'a' && !is_unchanged(from[i], to[i]);
    });
  }

  void move(Image from, Image to, bool has_from, bool has_to, Columns columns) {
    if (has_from && has_to && !changes_identity(from, to, columns)) {
      update(from, to, columns);
      return;
    }
    if (has_from) {
      begin("DELETE FROM ONLY ");
      end_with_match(from, columns);
    }
    if (has_to) insert(to, columns);
  }

  void insert(Image row, Columns columns) {
    begin("INSERT INTO ");
    std::string_view separator = " (";
    bool has_identity = false;
    for (const std::size_t i : columns) {
      if (table().columns[i].generated) continue;
      out_->append(std::exchange(separator, ", "));
      append_name(table().columns[i]);
      has_identity |= table().columns[i].identity == 'a';
    }
    if (separator != ", ") {
      out_->append(" DEFAULT VALUES;\n");
      return;
    }
    separator = has_identity ? ") OVERRIDING SYSTEM VALUE VALUES (" : ") VALUES (";
    for (const std::size_t i : columns) {
      if (table().columns[i].generated) continue;
      out_->append(std::exchange(separator, ", "));
      append_literal(table().columns[i], row[i]);
    }
    out_->append(");\n");
  }

  void update(Image from, Image to, Columns columns) {
    const auto is_set = [&](std::size_t i) {
      return !table().columns[i].generated && !is_unchanged(from[i], to[i]);
    };
    if (std::ranges::none_of(columns, is_set)) return;
    begin("UPDATE ONLY ");
    std::string_view separator = " SET ";
    for (const std::size_t i : columns) {
      if (!is_set(i)) continue;
      out_->append(std::exchange(separator, ", "));
      append_name(table().columns[i]);
      out_->append(" = ");
      append_literal(table().columns[i], to[i]);
    }
    end_with_match(from, columns);
  }

  // Call `begin` first.
  void append_name(const Column& column) {
    (*named_columns_)[static_cast<std::size_t>(&column - table().columns.data())] = true;
    append_sql_name(*out_, column.name);
  }

  void begin(std::string_view words) {
    named_columns_ = &named_->try_emplace(&table(), table().columns.size()).first->second;
    out_->append(words);
    append_sql_name(*out_, table().schema);
    out_->append('.');
    append_sql_name(*out_, table().name);
  }

  // Without a key, or while a deferrable one has duplicates, any one of the identical rows will do.
  void end_with_match(Image row, Columns columns) {
    const bool by_key = is_found_by_key();
    if (!by_key) begin(" WHERE ctid = (SELECT ctid FROM ONLY ");
    std::string_view separator = " WHERE ";
    for (const std::size_t i : by_key ? Columns(table().key) : columns) {
      out_->append(std::exchange(separator, " AND "));
      append_condition(table().columns[i], row[i], by_key);
    }
    out_->append(by_key ? ";\n" : " LIMIT 1);\n");
  }

  void append_condition(const Column& column, const Value& value, bool is_key) {
    const Type& type = *column.type;
    if (value.state == Value::State::kNull) {
      append_name(column);
      out_->append(type.kind == TypeKind::kComposite ? " IS NOT DISTINCT FROM NULL" : " IS NULL");
    } else if (is_key ? compares_with_literal(type) : equal_means_identical(type)) {
      append_name(column);
      out_->append(" = ");
      append_literal(column, value);
    } else {
      append_text_condition(column, value);
    }
  }

  // Unlike a cast, concat() gives exactly the type's own output. It gives '' for NULL.
  void append_text_condition(const Column& column, const Value& value) {
    if (const Type* const opaque = find_opaque(*column.type)) refuse_opaque(column, *opaque);
    const std::string_view text = text_of(column, value);
    if (text.empty()) {
      append_name(column);
      out_->append(" IS NOT NULL AND ");
    }
    out_->append("pg_catalog.concat(");
    append_name(column);
    out_->append(") COLLATE \"C\" = ");
    append_sql_string(*out_, text);
  }

  void append_literal(const Column& column, const Value& value) {
    if (value.state == Value::State::kNull) {
      out_->append("NULL");
    } else if (column.type->kind == TypeKind::kBool) {
      out_->append(text_of(column, value) == "t" ? "true" : "false");
    } else if (is_integer(*column.type)) {
      out_->append(text_of(column, value));
    } else {
      const Type* const opaque = find_opaque(*column.type);
      if (opaque != nullptr && opaque->kind != TypeKind::kReference) refuse_opaque(column, *opaque);
      append_sql_string(*out_, text_of(column, value));
    }
  }

  std::string_view text_of(const Column& column, const Value& value) {
    if (value.state == Value::State::kUnknown) {
      refuse_value(column, "which the WAL does not hold", "Add --base-backup, or earlier segments.");
    }
    text_.clear();
    try {
      append_value_text(*column.type, value, text_);
    } catch (const UnprintableValue& error) {
      refuse_value(column, "which cannot be printed: " + error.cause(), "Leave the table out with --table.");
    }
    return text_.text();
  }

  [[noreturn]] void refuse_opaque(const Column& column, const Type& type) const {
    refuse_value(column, fmt::format("and the text form of type {} is not known", type.name),
                 "Leave the table out with --table; --format json shows the value's bytes.");
  }

  [[noreturn]] void refuse_value(const Column& column, std::string_view why, std::string remedy) const {
    throw Error(
        place(),
        fmt::format("the statement needs a value of {}.{}, {}", table().qualified_name(), column.name, why),
        std::move(remedy));
  }

  bool undo_;
  const Change* change_ = nullptr;
  Buffer* out_ = nullptr;
  decltype(Printout::named)* named_ = nullptr;
  std::vector<bool>* named_columns_ = nullptr;  // of the statement's table
  RowReader reader_;
  std::vector<std::size_t> all_columns_;
  Buffer text_;
};

}  // namespace

std::unique_ptr<ChangePrinter> make_sql_printer(bool undo) { return std::make_unique<SqlPrinter>(undo); }

std::string_view sql_opening() {
  return R"(BEGIN;
SET LOCAL client_encoding = 'UTF8';
SET LOCAL standard_conforming_strings = on;
SET LOCAL DateStyle = 'ISO';
SET LOCAL IntervalStyle = 'postgres';
SET LOCAL TimeZone = 'UTC';
SET LOCAL extra_float_digits = 1;
SET LOCAL bytea_output = 'hex';
SET LOCAL lc_monetary = 'C';
SET LOCAL xmloption = 'content';
SET LOCAL array_nulls = on;
-- What triggers and foreign keys did is among the statements, so they must not act again. This needs a superuser.
SET LOCAL session_replication_role = 'replica';
SET CONSTRAINTS ALL DEFERRED;
)";
}

std::string_view sql_closing() { return "\nCOMMIT;\n"; }

}  // namespace walsift
