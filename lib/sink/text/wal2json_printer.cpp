// Changes as the wal2json plugin prints them with format-version 2; see docs/streams.md.

#include <fmt/core.h>

#include <algorithm>

#include "base/json_text.h"
#include "base/option_names.h"
#include "sink/text/printer.h"

namespace walsift {
namespace {

struct Wal2JsonPlan {
  enum class Form : std::uint8_t { kNumber, kBool, kHex, kString };
  struct Member {
    std::string opening;  // {"name":"id","type":"integer","value":
    Form form;
  };

  std::string names;
  std::vector<Member> members;
};

// The plugin goes by the column's own type, so a domain's values are all strings.
Wal2JsonPlan::Form wal2json_form(const Type& type) {
  using enum TypeKind;
  if (type.oid != type.base_oid) return Wal2JsonPlan::Form::kString;
  switch (type.kind) {
    case kInt2:
    case kInt4:
    case kInt8:
    case kOid:
    case kFloat4:
    case kFloat8:
    case kNumeric: return Wal2JsonPlan::Form::kNumber;
    case kBool: return Wal2JsonPlan::Form::kBool;
    case kBytea: return Wal2JsonPlan::Form::kHex;
    default: return Wal2JsonPlan::Form::kString;
  }
}

// The plugin lets the quotes of a name such as "char" serve as JSON's.
std::string wal2json_type(const Column& column) {
  std::string name = type_name(*column.type, column.typmod);
  const bool is_one_word = name.starts_with('"') && name.find('"', 1) == name.size() - 1;
  return is_one_word ? name.substr(1, name.size() - 2) : name;
}

Wal2JsonPlan compile_wal2json(const Table& table) {
  Wal2JsonPlan plan{
      fmt::format(R"(","schema":{},"table":{})", json_string(table.schema), json_string(table.name))};
  for (const Column& column : table.columns) {
    plan.members.push_back({fmt::format(R"({{"name":{},"type":{},"value":)", json_string(column.name),
                                        json_string(wal2json_type(column))),
                            wal2json_form(*column.type)});
  }
  return plan;
}

// Only then do the two images share the very bytes.
bool keeps_large_value(const FilteredRow& row, std::size_t column) {
  if (!row.has_before()) return false;
  const Value &before = row.before[column], &after = row.after[column];
  if (after.state == Value::State::kUnknown) return is_unchanged(before, after);
  return after.state == Value::State::kStored && before.bytes.data() == after.bytes.data();
}

bool identifies_rows(const Table& table, std::size_t column) {
  return table.replica_identity == 'f' || std::ranges::count(table.identity, column) > 0;
}

// The plugin takes the content for a C string.
void append_wal2json_message(const Message& message, bool is_transactional, Printout& out) {
  const std::string_view text = std::string_view(message.content).substr(0, message.content.find('\0'));
  if (text.size() < message.content.size())
    out.warnings.insert(
        worded("wal2json cuts a logical message at a zero byte; <format> debezium has all of it"));
  out.text.append(fmt::format(R"({{"action":"M","transactional":{},"prefix":)", is_transactional));
  append_json_string(out.text, to_utf8(*message.encoding, message.prefix));
  out.text.append(R"(,"content":)");
  append_json_string(out.text, to_utf8(*message.encoding, text));
  out.text.append("}\n");
}

class Wal2JsonPrinter final : public ChangePrinter {
 public:
  void heading(const Commit& /*commit*/, Buffer& out) override { out.append("{\"action\":\"B\"}\n"); }
  std::string_view closing() const override { return "{\"action\":\"C\"}\n"; }

  bool shows_unknowns(const Change& change, const FilteredRow& row) const override {
    if (is_rewritten(change)) return false;
    return std::ranges::any_of(row.columns, [&](std::size_t i) {
      const auto is_unknown = [i](std::span<const Value> image) {
        return image[i].state == Value::State::kUnknown;
      };
      return (row.has_before() && identifies_rows(*change.table, i) && is_unknown(row.before)) ||
             (row.has_after() && is_unknown(row.after) && !keeps_large_value(row, i));
    });
  }

  void print(const ChangeBatch& batch, const Change& change, const FilteredRow& row, Printout& out) override {
    if (const Message* const message = change.message())
      return append_wal2json_message(*message, change.commit.xid != Xid{}, out);
    if (row.op == Op::kGap) out.warnings.insert(gap_warning(*change.notice));
    if (row.op == Op::kGap || row.op == Op::kDdl) return;
    const Table& table = *change.table;
    if (is_rewritten(change)) {
      out.warnings.insert(fmt::format(
          "{} was rewritten, and wal2json shows none of the values that this made", table.qualified_name()));
      return;
    }
    if (row.has_before() && !check_identity(table, row, out)) return;

    const Wal2JsonPlan& plan = plans_.get(batch, table, compile_wal2json);
    out.text.append(R"({"action":")");
    out.text.append(action_of(row));
    out.text.append(plan.names);
    if (row.has_after()) {
      out.text.append(R"(,"columns":[)");
      append_image(table, plan, row, row.after, out,
                   [&](std::size_t i) { return !keeps_large_value(row, i); });
    }
    if (row.has_before()) {
      out.text.append(R"(,"identity":[)");
      append_image(table, plan, row, row.before, out,
                   [&](std::size_t i) { return identifies_rows(table, i); });
    }
    out.text.append("}\n");
  }

 private:
  static bool is_rewritten(const Change& change) {
    return change.op == Op::kReload && change.commit.xid != Xid{};
  }

  static char action_of(const FilteredRow& row) {
    if (row.has_before()) return row.has_after() ? 'U' : 'D';
    return row.has_after() ? 'I' : 'T';
  }

  // False for a change that the plugin passes over.
  static bool check_identity(const Table& table, const FilteredRow& row, Printout& out) {
    if (table.replica_identity == 0) {
      throw Error(fmt::format("the snapshot does not say what the replica identity of {} is, as an earlier "
                              "walsift took it",
                              table.qualified_name()),
                  worded("Take a new snapshot, or give <base-backup>."));
    }
    if (table.replica_identity != 'f' && table.identity.empty()) {
      out.omitted.try_emplace(
          table.oid, worded("{} has no replica identity, so wal2json leaves out its updates and deletes; "
                            "<format> json and debezium have them",
                            table.qualified_name()));
      return false;
    }
    // The rest of a whole row may be that of other rows too.
    for (const std::size_t i : table.replica_identity == 'f' ? table.key : table.identity) {
      if (std::ranges::binary_search(row.columns, i)) continue;
      throw UsageError(fmt::format("the column {} of {} is left out, but wal2json finds its rows by it",
                                   table.columns[i].name, table.qualified_name()),
                       "Choose all the columns of its key and its replica identity index.");
    }
    return true;
  }

  void append_image(const Table& table, const Wal2JsonPlan& plan, const FilteredRow& row,
                    std::span<const Value> image, Printout& out, const auto& is_shown) {
    const std::size_t opening = out.text.size();
    for (const std::size_t i : row.columns) {
      if (!is_shown(i)) continue;
      const std::size_t start = out.text.size();
      if (start != opening) out.text.append(',');
      out.text.append(plan.members[i].opening);
      if (append_value(table, table.columns[i], plan.members[i].form, image[i], out)) {
        out.text.append('}');
      } else {
        out.text.truncate(start);
        out.lacks_value = true;
      }
    }
    out.text.append(']');
  }

  bool append_value(const Table& table, const Column& column, Wal2JsonPlan::Form form, const Value& value,
                    Printout& out) {
    if (value.state == Value::State::kUnknown) return false;
    if (value.state == Value::State::kNull) {
      out.text.append("null");
      return true;
    }
    scratch_.clear();
    try {
      append_value_text(*column.type, value, scratch_);
    } catch (const UnprintableValue& error) {
      out.warnings.insert(unprintable_warning(table, column, error));
      return false;
    }
    const std::string_view text = scratch_.text();
    switch (form) {
      case Wal2JsonPlan::Form::kBool: out.text.append(text == "t" ? "true" : "false"); break;
      case Wal2JsonPlan::Form::kHex: append_json_string(out.text, text.substr(2)); break;
      case Wal2JsonPlan::Form::kString: append_json_string(out.text, text); break;
      case Wal2JsonPlan::Form::kNumber:
        if (text.back() <= '9') {
          out.text.append(text);
        } else {
          out.text.append("null");
          out.warnings.insert(fmt::format("wal2json has null for NaN and Infinity, as in {}.{}",
                                          table.qualified_name(), column.name));
        }
        break;
    }
    return true;
  }

  PlanCache<Wal2JsonPlan> plans_;
  Buffer scratch_;
};

}  // namespace

std::unique_ptr<ChangePrinter> make_wal2json_printer() { return std::make_unique<Wal2JsonPrinter>(); }

}  // namespace walsift
