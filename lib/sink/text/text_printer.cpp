// 2026-03-01 09:30:00.123456 UTC  xid 741  commit 0/3000220
//   insert    public.docs  id=1 hits=0 title='Hello'
//   update    public.docs  id=1 hits: 0 -> 1

#include <fmt/core.h>

#include <algorithm>

#include "base/digits.h"
#include "base/human.h"
#include "pg/time.h"
#include "sink/text/ddl_text.h"
#include "sink/text/printer.h"

namespace walsift {
namespace {

constexpr std::size_t kLongestValue = 120;  // in bytes

Color color_of(Op op) {
  switch (op) {
    case Op::kInsert:
    case Op::kReload: return Color::kGreen;
    case Op::kUpdate: return Color::kYellow;
    case Op::kDdl: return Color::kCyan;
    default: return Color::kRed;
  }
}

bool needs_no_quotes(const Type& type) {
  using enum TypeKind;
  return std::ranges::count(std::array{kInt2, kInt4, kInt8, kOid, kFloat4, kFloat8, kNumeric}, type.kind) !=
         0;
}

std::string_view shortened(std::string_view text) {
  if (text.size() <= kLongestValue) return text;
  std::size_t size = kLongestValue;
  while (size > 0 && (text[size] & 0xC0) == 0x80) --size;
  return text.substr(0, size);
}

std::string subject_of(const Change& change) {
  const std::string* const database = change.commit.database;
  if (change.table == nullptr) return database != nullptr ? *database : "";
  return database != nullptr ? *database + "." + change.table->qualified_name()
                             : change.table->qualified_name();
}

class TextPrinter final : public ChangePrinter {
 public:
  explicit TextPrinter(Palette palette) : palette_(palette) {}

  void heading(const Commit& commit, Buffer& out) override {
    palette_.append(out, Color::kBold,
                    commit.xid == Xid{} ? "at " + commit.lsn.text()
                                        : fmt::format("{}  xid {}  commit {}", timestamp_text(commit.time),
                                                      raw(commit.xid), commit.lsn.text()));
    out.append('\n');
  }

  void print(const ChangeBatch& /*batch*/, const Change& change, const FilteredRow& row,
             Printout& out) override {
    const std::string_view verb = row.op == Op::kDdl ? action_name(change.notice->action) : op_name(row.op);
    palette_.append(out.text, color_of(row.op), fmt::format("  {:<8}", verb));
    append_words(subject_of(change), out.text);
    if (row.op == Op::kGap) append_words(change.notice->reason + ". " + change.notice->remedy, out.text);
    if (row.op == Op::kDdl) append_words(describe_ddl(*change.notice), out.text);
    if (!row.columns.empty()) append_row(*change.table, row, out);
    if (row.crossing != Crossing::kNone) {
      palette_.append(out.text, Color::kDim,
                      row.crossing == Crossing::kEnters ? "  (enters the filter)" : "  (leaves the filter)");
    }
    out.text.append('\n');
  }

 private:
  static void append_words(std::string_view words, Buffer& out) {
    if (!words.empty()) out.append("  ");
    append_printable(out, words);
  }

  // Of an update, the key and what changed. Without a key, only the whole row tells which one it was.
  void append_row(const Table& table, const FilteredRow& row, Printout& out) {
    out.text.append(' ');
    for (const std::size_t i : row.columns) {
      const bool changed = row.op == Op::kUpdate && !is_unchanged(row.before[i], row.after[i]);
      if (row.op == Op::kUpdate && !changed && !table.key.empty() && std::ranges::count(table.key, i) == 0)
        continue;
      out.text.append(' ');
      out.text.append(palette_.begin(changed ? Color::kYellow : Color::kDim));
      append_printable(out.text, table.columns[i].name);
      out.text.append(changed ? ": " : "=");
      out.text.append(palette_.end());
      append_value(table, table.columns[i], row.has_before() ? row.before[i] : row.after[i], out);
      if (!changed) continue;
      palette_.append(out.text, Color::kYellow, " -> ");
      append_value(table, table.columns[i], row.after[i], out);
    }
  }

  void append_value(const Table& table, const Column& column, const Value& value, Printout& out) {
    if (value.state == Value::State::kNull) {
      out.text.append("NULL");
    } else if (value.state == Value::State::kUnknown) {
      palette_.append(out.text, Color::kRed, "UNKNOWN");
      out.lacks_value = true;
    } else if (!take_text(table, column, value, out)) {
      append_stored_bytes(value.bytes, out.text);
      out.lacks_value = true;
    } else if (column.type->kind == TypeKind::kBool) {
      out.text.append(text_.text() == "t" ? "true" : "false");
    } else {
      append_text(needs_no_quotes(*column.type) ? "" : "'", out.text);
    }
  }

  bool take_text(const Table& table, const Column& column, const Value& value, Printout& out) {
    text_.clear();
    try {
      append_value_text(*column.type, value, text_);
      return true;
    } catch (const UnprintableValue& error) {
      out.warnings.insert(unprintable_warning(table, column, error));
      return false;
    }
  }

  // Whole, as no other format shows them.
  void append_stored_bytes(Bytes bytes, Buffer& out) const {
    out.append(palette_.begin(Color::kRed));
    out.append("\\x");
    append_hex(out, bytes);
    out.append(palette_.end());
  }

  void append_text(std::string_view quote, Buffer& out) const {
    std::string_view rest = shortened(text_.text());
    out.append(quote);
    for (std::size_t at = 0; (at = rest.find('\'')) != std::string_view::npos; rest.remove_prefix(at + 1)) {
      append_printable(out, rest.substr(0, at));
      out.append("''");
    }
    append_printable(out, rest);
    out.append(quote);
    if (text_.size() > kLongestValue)
      palette_.append(out, Color::kDim, "...(" + size_text(text_.size()) + ")");
  }

  Palette palette_;
  Buffer text_;
};

}  // namespace

std::unique_ptr<ChangePrinter> make_text_printer(Palette palette) {
  return std::make_unique<TextPrinter>(palette);
}

}  // namespace walsift
