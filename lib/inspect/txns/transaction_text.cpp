#include "inspect/txns/transaction_text.h"

#include <fmt/format.h>

#include <algorithm>
#include <numeric>
#include <ranges>

#include "base/human.h"
#include "pg/sql_quoting.h"
#include "pg/time.h"

namespace walsift {
namespace {

constexpr std::size_t kChangesColumn = 87;
constexpr std::ptrdiff_t kLossesShown = 3;
constexpr std::size_t kNamesShown = 4;
// Fewer deleted rows than this are everyday work, unless the filter asks for them.
constexpr std::uint64_t kManyRows = 10;

std::string time_text(Timestamp time) {
  std::string text = timestamp_text(time);
  return text.substr(0, text.rfind(" UTC"));
}

std::string seconds_text(std::int64_t micros) {
  return duration_text(static_cast<double>(micros) / kMicrosPerSecond);
}

std::string sql_literal(std::string_view text) {
  Buffer literal;
  append_sql_string(literal, text);
  return printable(literal.text());
}

std::string rows_text(const RowCounts& rows) {
  std::string text;
  for (const auto& [count, verb] :
       {std::pair{rows.inserted, "inserted"}, {rows.updated, "updated"}, {rows.deleted, "deleted"}}) {
    if (count > 0) text += fmt::format("{}{} {}", text.empty() ? "" : ", ", count_text(count), verb);
  }
  return text;
}

std::string ddl_text(const Ddl& step, const Transaction& transaction) {
  std::string verb = fmt::format("{} {}", action_name(step.action), step.kind);
  for (char& c : verb) c = c == ' ' ? c : static_cast<char>(c - 'a' + 'A');
  const char* const joint = step.action == DdlAction::kAlter ? ": " : " ";
  const bool lies_in_database = !step.file && step.kind != "database";
  return fmt::format("{} {}{}{}", verb, lies_in_database ? transaction.in_database(step.name) : step.name,
                     step.detail.empty() ? "" : joint, step.detail);
}

std::string first_few(std::vector<std::string> items) {
  if (items.size() > kNamesShown) {
    const std::size_t more = items.size() - kNamesShown + 1;
    items.resize(kNamesShown - 1);
    items.push_back(fmt::format("and {} more", count_text(more)));
  }
  return fmt::to_string(fmt::join(items, ", "));
}

std::string catalogs_text(const Transaction& transaction) {
  const std::vector<TableRows>& catalogs = transaction.catalogs;
  std::vector<std::string> names;
  for (const TableRows& catalog : catalogs) {
    if (catalog.name != nullptr) names.push_back(catalog.name->file->name.name);
  }
  const std::string text =
      transaction.database.empty() ? "system catalogs" : "system catalogs of " + transaction.database;
  return names.size() < catalogs.size() ? text : text + ": " + first_few(names);
}

std::string loss_text(const Transaction& transaction) {
  std::vector<std::string> parts;
  for (const Ddl& step : transaction.ddl) {
    if (step.loses_data) parts.push_back(ddl_text(step, transaction));
  }
  for (const TableRows& table : transaction.tables) {
    const std::string rows = rows_text({.updated = table.rows.updated, .deleted = table.rows.deleted});
    if (!rows.empty()) parts.push_back(fmt::format("{} in {}", rows, transaction.label(table)));
  }
  return first_few(parts);
}

Color color_of(Fate outcome) {
  if (outcome == Fate::kCommitted) return Color::kGreen;
  return outcome == Fate::kAborted ? Color::kDim : Color::kYellow;
}

}  // namespace

std::uint64_t TransactionText::total() const { return std::reduce(counts_.begin(), counts_.end()); }

void TransactionText::print(const Transaction& transaction, Buffer& out) {
  if (total() == 0) {
    palette_.append(out, Color::kBold,
                    fmt::format("{:>10}  {:9}  {:26}  {:>12}  {:>10} {:>9}  changes", "xid", "outcome",
                                "time (UTC)", "lsn", "size", "lasted"));
    out.append('\n');
  }
  const bool crashed = transaction.outcome == Fate::kAborted && !transaction.time;
  out.append(fmt::format("{:>10}  ", raw(transaction.xid)));
  palette_.append(out, color_of(transaction.outcome), fmt::format("{:9}", outcome_name(transaction.outcome)));
  out.append(fmt::format(
      "  {:26}  {:>12}  {:>10}{}{:>9}",
      transaction.time ? time_text(*transaction.time) : (crashed ? "(by a crash or failover)" : ""),
      transaction.lsn ? transaction.lsn->text() : "", size_text(transaction.size),
      transaction.partial ? '+' : ' ',
      transaction.min_duration >= 1000 ? seconds_text(transaction.min_duration) + "+" : ""));
  print_changes(transaction, out);
  note(transaction);
}

void TransactionText::print_changes(const Transaction& transaction, Buffer& out) const {
  bool is_first = true;
  const auto line = [&](const std::string& text, std::optional<Color> color) {
    out.append(std::string(std::exchange(is_first, false) ? 2 : kChangesColumn, ' '));
    out.append(color ? palette_.paint(*color, printable(text)) : printable(text));
    out.append('\n');
  };
  if (transaction.gid) line("prepared as " + sql_literal(*transaction.gid), Color::kYellow);
  for (const Ddl& step : transaction.ddl)
    line(ddl_text(step, transaction), step.loses_data ? Color::kRed : Color::kCyan);
  for (const TableRows& table : transaction.tables)
    line(transaction.label(table) + ": " + rows_text(table.rows), {});
  if (transaction.ddl.empty() && !transaction.catalogs.empty()) line(catalogs_text(transaction), Color::kDim);
  if (is_first) line("no rows", Color::kDim);
}

// 0 if it is not worth a word of advice.
std::uint64_t TransactionText::loss(const Transaction& transaction) const {
  if (!transaction.loses_data()) return 0;
  if (transaction.ddl_loses_data()) return UINT64_MAX;
  const RowCounts rows = transaction.total();
  if (!filter_.xids.empty() || filter_.operations.contains(Operation::kUpdate))
    return rows.deleted + rows.updated;
  return rows.deleted >= kManyRows || filter_.operations.contains(Operation::kDelete) ? rows.deleted : 0;
}

void TransactionText::note(const Transaction& transaction) {
  ++counts_.at(static_cast<std::size_t>(transaction.outcome));
  any_partial_ = any_partial_ || transaction.partial;
  if (transaction.size > largest_.size) largest_ = transaction;
  if (transaction.min_duration > longest_.min_duration) longest_ = transaction;
  if (transaction.outcome == Fate::kPrepared) prepared_.push_back(transaction);
  const std::uint64_t lost = loss(transaction);
  if (lost == 0) return;
  ++loss_count_;
  losses_.push_back(transaction);
  if (!filter_.xids.empty()) return;
  // DDL does not crowd out deletes. Among equals the latest stay, as an accident is usually recent.
  auto rivals = std::views::filter(losses_, [&](const Transaction& each) {
    return each.ddl_loses_data() == transaction.ddl_loses_data();
  });
  if (std::ranges::distance(rivals) <= kLossesShown) return;
  losses_.erase(
      std::ranges::min_element(rivals, {}, [&](const Transaction& each) { return loss(each); }).base());
}

void TransactionText::finish(Buffer& out) {
  if (total() == 0) return;
  print_summary(out);
  for (const Transaction& transaction : prepared_) print_prepared(transaction, out);
  for (const Transaction& transaction : losses_) print_loss(transaction, out);
  out.append('\n');
  if (loss_count_ > losses_.size()) {
    out.append(fmt::format("{} more took data away; --xid shows the way back from each.\n",
                           count_text(loss_count_ - losses_.size())));
  }
  out.append(
      "WAL holds no user names, addresses or SQL. To learn who it was, look in the server's log for the "
      "time,\n"
      "or for the xid if log_line_prefix has %x.\n");
}

void TransactionText::print_summary(Buffer& out) const {
  std::vector<std::string> counts;
  for (const Fate outcome : {Fate::kCommitted, Fate::kAborted, Fate::kPrepared, Fate::kOpen}) {
    if (count(outcome) > 0)
      counts.push_back(fmt::format("{} {}", count_text(count(outcome)), outcome_name(outcome)));
  }
  out.append('\n');
  palette_.append(out, Color::kBold, count_text(total(), "transaction"));
  out.append(fmt::format(": {}.\n", fmt::join(counts, ", ")));
  if (total() > 1 && largest_.size > 0)
    print_item("largest", fmt::format("{}, with {} of WAL", raw(largest_.xid), size_text(largest_.size)),
               out);
  if (total() > 1 && longest_.min_duration >= 1000) {
    print_item(
        "longest",
        fmt::format("{}, open for at least {}", raw(longest_.xid), seconds_text(longest_.min_duration)), out);
  }
  if (any_partial_)
    print_item("size+", "it may have begun before this WAL, and done more than is shown", out);
}

void TransactionText::print_prepared(const Transaction& transaction, Buffer& out) const {
  const std::string gid = sql_literal(transaction.gid.value());
  out.append('\n');
  palette_.append(out, Color::kYellow,
                  fmt::format("Transaction {} is prepared and left open", raw(transaction.xid)));
  out.append(fmt::format(" since {}.\n", timestamp_text(transaction.time.value())));
  print_item("it stalls", "new logical replication slots, the removal of WAL that slots hold, and VACUUM",
             out);
  print_item("to end it", fmt::format("COMMIT PREPARED {0}; or ROLLBACK PREPARED {0};", gid), out);
}

void TransactionText::print_loss(const Transaction& transaction, Buffer& out) const {
  out.append('\n');
  palette_.append(out, Color::kRed, fmt::format("Transaction {}", raw(transaction.xid)));
  out.append(fmt::format(" at {}: {}.\n", timestamp_text(transaction.time.value()),
                         printable(loss_text(transaction))));
  if (const std::optional<std::string> command = advice_.undo_command(transaction)) {
    print_item("to undo it", *command, out);
    for (const std::string& need : advice_.undo_needs(transaction)) print_item("", printable(need), out);
  } else {
    print_item("no undo", printable(advice_.undo_obstacle(transaction)), out);
  }
  if (const std::optional<Rescue> rescue = advice_.rescue(transaction)) {
    print_item("to get it back", rescue->command, out);
    for (const std::string& note : rescue->notes) print_item("", note, out);
  }
  print_item("to stop before", "recover a copy of an earlier base backup with these settings:", out);
  for (const std::string& setting : Advice::recovery_settings(transaction))
    print_item("", "  " + setting, out);
  if (transaction.gid)
    print_item("", fmt::format("and there run ROLLBACK PREPARED {};", sql_literal(*transaction.gid)), out);
}

// Lines are never wrapped, as they are there to be copied.
void TransactionText::print_item(std::string_view label, std::string_view text, Buffer& out) const {
  palette_.append(out, Color::kDim, fmt::format("  {:16}", label));
  out.append(text);
  out.append('\n');
}

}  // namespace walsift
