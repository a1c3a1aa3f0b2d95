#include "inspect/txns/advice.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/ascii.h"
#include "base/terminal.h"

namespace walsift {
namespace {

std::string shell_word(std::string_view text) {
  const auto means_itself = [](char c) {
    return is_digit(c) || (to_lower(c) >= 'a' && to_lower(c) <= 'z') ||
           std::string_view("/_-.:").find(c) != std::string_view::npos;
  };
  if (!text.empty() && std::ranges::all_of(text, means_itself)) return std::string(text);
  const bool needs_escapes = printable(text) != text;
  std::string quoted = needs_escapes ? "$'" : "'";
  for (const char c : text) {
    if (needs_escapes && !means_itself(c)) {
      quoted += fmt::format("\\x{:02X}", static_cast<std::uint8_t>(c));
    } else {
      quoted += c == '\'' ? R"('\'')" : std::string_view(&c, 1);
    }
  }
  return quoted + '\'';
}

}  // namespace

Advice::Advice(const std::vector<std::string>& source) {
  for (const std::string& word : source) source_ += " " + shell_word(word);
}

// A server that only paused there would still hold the transaction's locks.
std::vector<std::string> Advice::recovery_settings(const Transaction& transaction) {
  return {fmt::format("recovery_target_lsn = '{}'", transaction.stop_lsn.text()),
          "recovery_target_inclusive = off",
          fmt::format("recovery_target_timeline = '{}'", transaction.timeline),
          "recovery_target_action = 'promote'", "archive_mode = off"};
}

std::optional<std::string> Advice::undo_command(const Transaction& transaction) const {
  if (!transaction.loses_data() || !undo_obstacle(transaction).empty()) return std::nullopt;
  const Lsn commit = transaction.lsn.value();
  return fmt::format("walsift rows{} --format undo --xid {} --start {} --end {}", source_,
                     raw(transaction.xid), commit.text(), (commit + 1).text());
}

std::string_view Advice::undo_obstacle(const Transaction& transaction) {
  if (std::ranges::any_of(transaction.ddl, [](const Ddl& step) { return step.loses_data && step.file; }))
    return "It dropped files, as TRUNCATE, DROP and rewrites do; a catalog would tell which it was.";
  if (transaction.ddl_loses_data())
    return "WAL does not hold what TRUNCATE or DROP removes; only a recovery helps.";
  if (transaction.partial) return "It may have begun before this WAL; add earlier segments.";
  if (std::ranges::any_of(transaction.tables, [](const TableRows& table) { return table.name == nullptr; }))
    return "`walsift rows --format undo` needs --catalog or --base-backup for its database.";
  return {};
}

}  // namespace walsift
