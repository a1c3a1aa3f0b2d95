// One change per line, as docs/rows.md describes.

#include <cmath>

#include "base/cursor.h"
#include "base/digits.h"
#include "base/json_text.h"
#include "pg/time.h"
#include "pg/types/encoding.h"
#include "pg/types/jsonb.h"
#include "sink/text/printer.h"

namespace walsift {
namespace {

using namespace std::string_view_literals;

enum class Shape : std::uint8_t {
  kBool,
  kInt4,
  kInt8,
  kNumber,
  kFloat,
  kPlainString,
  kStoredText,
  kJsonb,
  kString
};

Shape shape_of(const Type& type) {
  using enum TypeKind;
  switch (type.kind) {
    case kBool: return Shape::kBool;
    case kInt4: return Shape::kInt4;
    case kInt8: return Shape::kInt8;
    case kInt2:
    case kOid: return Shape::kNumber;
    case kFloat4:
    case kFloat8: return Shape::kFloat;
    case kNumeric:
    case kUuid:
    case kDate:
    case kTimestamp:
    case kTimestampTz: return Shape::kPlainString;
    case kText:
    case kJson: return Shape::kStoredText;
    case kJsonb: return Shape::kJsonb;
    default: return Shape::kString;
  }
}

// Text that is appended again and again. Padding lets the usual short one be copied in two moves.
class Fragment {
 public:
  Fragment() = default;
  explicit Fragment(std::string_view text) : size_(text.size()), padded_(text) {
    padded_.resize(size_ + kStride);
  }

  void append_to(Buffer& out) const {
    char* const to = out.prepare_text(size_ + kStride);
    std::memcpy(to, padded_.data(), kStride);
    for (std::size_t at = kStride; at < size_; at += kStride)
      std::memcpy(to + at, padded_.data() + at, kStride);
    out.advance(size_);
  }

 private:
  static constexpr std::size_t kStride = 32;

  std::size_t size_ = 0;
  std::string padded_;
};

void append_member(Buffer& out, std::string_view opening, std::string_view value) {
  out.append(opening);
  append_json_string(out, value);
}

void append_lsn(Buffer& out, Lsn lsn) {
  char* to = write_upper_hex(out.prepare_text(17), lsn.value >> 32);
  *to++ = '/';
  out.advance_to(write_upper_hex(to, lsn.value & UINT32_MAX));
}

void append_names(Buffer& out, const Table& table) {
  append_member(out, R"("schema":)", table.schema);
  append_member(out, R"(,"table":)", table.name);
  if (table.parent) append_member(out, R"(,"root":)", table.root().qualified_name());
}

void append_definition(Buffer& out, std::string_view opening, const Table& table) {
  out.append(opening);
  append_names(out, table);
  out.append(R"(,"columns":[)");
  for (const Column& column : table.columns) {
    append_member(out, &column == table.columns.data() ? R"({"name":)" : R"(,{"name":)", column.name);
    append_member(out, R"(,"type":)", type_name(*column.type, column.typmod));
    out.append(column.not_null ? R"(,"not_null":true})" : R"(,"not_null":false})");
  }
  out.append(R"(],"key":[)");
  for (const std::size_t& i : table.key)
    append_member(out, &i == table.key.data() ? "" : ",", table.columns[i].name);
  out.append("]}");
}

void append_notice(Buffer& out, Op op, const Notice& notice) {
  if (op == Op::kGap) {
    append_member(out, R"(,"reason":)", notice.reason);
    append_member(out, R"(,"remedy":)", notice.remedy);
    return;
  }
  append_member(out, R"(,"action":)", action_name(notice.action));
  if (notice.before) append_definition(out, R"(,"before":{)", *notice.before);
  if (notice.after) append_definition(out, R"(,"after":{)", *notice.after);
}

struct JsonPlan {
  struct Member {
    Fragment name;  // ,"name":
    Shape shape;
    const Type* type;
  };

  Fragment names;
  std::vector<Member> members;
};

JsonPlan compile(const Table& table) {
  Buffer text;
  text.append(',');
  append_names(text, table);
  JsonPlan plan{.names = Fragment(text.text())};
  for (const Column& column : table.columns) {
    text.clear();
    append_member(text, ",", column.name);
    text.append(':');
    plan.members.push_back({Fragment(text.text()), shape_of(*column.type), column.type.get()});
  }
  return plan;
}

class JsonPrinter : public ChangePrinter {
 public:
  JsonPrinter() {
    for (std::size_t op = 0; op < openings_.size(); ++op) {
      openings_[op] = Fragment(R"({"op":")" + std::string(op_name(static_cast<Op>(op))) + '"');
    }
  }

  void print(const ChangeBatch& batch, const Change& change, const FilteredRow& row, Printout& out) override {
    Buffer& text = out.text;
    openings_[static_cast<std::size_t>(row.op)].append_to(text);
    if (row.op != change.op) append_member(text, R"(,"source_op":)", op_name(change.op));
    if (change.commit.database != nullptr) append_member(text, R"(,"database":)", *change.commit.database);
    const JsonPlan* const plan =
        change.table != nullptr ? &plans_.get(batch, *change.table, compile) : nullptr;
    if (plan != nullptr) plan->names.append_to(text);
    append_position(change, text);
    if (change.notice != nullptr) append_notice(text, change.op, *change.notice);
    if (plan != nullptr) append_images(*change.table, *plan, row, out);
    text.append_raw(std::array{'}', '\n'});
  }

 protected:
  void print_new_row(const ChangeBatch& batch, const Table& table, const FilteredRow& row, Printout& out) {
    const JsonPlan& plan = plans_.get(batch, table, compile);
    unknown_.clear();
    printed_.resize(plan.members.size());
    append_image(table, plan, row, row.after, {}, out);
    out.text.append('\n');
    out.lacks_value = !unknown_.empty();
  }

 private:
  struct Span {
    std::size_t start = 0, size = 0;
  };

  void append_position(const Change& change, Buffer& out) {
    const Commit& commit = change.commit;
    if (commit.lsn != commit_lsn_ || commit.xid != xid_) {
      commit_lsn_ = commit.lsn;
      xid_ = commit.xid;
      commit_text_.clear();
      commit_text_.append(R"(,"xid":)");
      append_integer(commit_text_, raw(commit.xid));
      commit_text_.append(R"(,"lsn":")");
      lsn_offset_ = commit_text_.size();
      commit_text_.append(R"(","commit_lsn":")");
      append_lsn(commit_text_, commit.lsn);
      commit_text_.append(R"(","commit_time":")");
      commit_text_.advance_to(write_iso_timestamp(commit_text_.prepare_text(kMaxTimeSize), commit.time));
      commit_text_.append('"');
    }
    out.append(commit_text_.bytes().first(lsn_offset_));
    append_lsn(out, change.lsn);
    out.append(commit_text_.bytes().subspan(lsn_offset_));
  }

  void append_images(const Table& table, const JsonPlan& plan, const FilteredRow& row, Printout& out) {
    unknown_.clear();
    printed_.resize(plan.members.size());
    if (row.has_before()) {
      out.text.append(R"(,"before":)");
      append_image(table, plan, row, row.before, {}, out);
    }
    if (row.has_after()) {
      out.text.append(R"(,"after":)");
      append_image(table, plan, row, row.after, row.before, out);
    }
    if (unknown_.empty()) return;
    out.lacks_value = true;
    std::string_view opening = R"(,"unknown":[)";
    for (const std::size_t i : unknown_)
      append_member(out.text, std::exchange(opening, ","), table.columns[i].name);
    out.text.append(']');
  }

  // What is unchanged from the `earlier` image is copied from there.
  void append_image(const Table& table, const JsonPlan& plan, const FilteredRow& row,
                    std::span<const Value> image, std::span<const Value> earlier, Printout& out) {
    Buffer& text = out.text;
    const std::size_t opening = text.size();
    for (const std::size_t i : row.columns) {
      const std::size_t start = text.size();
      if (!earlier.empty() && is_unchanged(earlier[i], image[i]) && printed_[i].size != 0) {
        std::uint8_t* const to = text.extend(printed_[i].size);
        std::memcpy(to, text.data() + printed_[i].start, printed_[i].size);
        *to = ',';
      } else if (!append_column(table, i, plan.members[i], image[i], out)) {
        text.truncate(start);
        unknown_.insert(i);
      }
      printed_[i] = {start, text.size() - start};
    }
    if (text.size() == opening) text.append(',');
    text.data()[opening] = '{';
    text.append('}');
  }

  bool append_column(const Table& table, std::size_t column, const JsonPlan::Member& member,
                     const Value& value, Printout& out) {
    member.name.append_to(out.text);
    try {
      switch (value.state) {
        case Value::State::kUnknown: return false;
        case Value::State::kNull: out.text.append("null"); break;
        case Value::State::kPrinted: append_json_string(out.text, as_text(value.bytes)); break;
        case Value::State::kStored: append_stored(member, value.bytes, out.text); break;
      }
    } catch (const UnprintableValue& error) {
      out.warnings.insert(unprintable_warning(table, table.columns[column], error));
      return false;
    }
    return true;
  }

  void append_stored(const JsonPlan::Member& member, Bytes datum, Buffer& out) {
    const Type& type = *member.type;
    switch (member.shape) {
      case Shape::kBool: out.append(datum[0] != 0 ? "true"sv : "false"sv); break;
      case Shape::kInt4: append_integer(out, read_at<std::int32_t>(datum, 0, "integer")); break;
      case Shape::kInt8: append_integer(out, read_at<std::int64_t>(datum, 0, "bigint")); break;
      case Shape::kNumber: append_datum_text(type, datum, out); break;
      case Shape::kFloat:
        if (datum.size() == 4 ? std::isfinite(load<float>(datum.data()))
                              : std::isfinite(load<double>(datum.data()))) {
          append_datum_text(type, datum, out);
          break;
        }
        [[fallthrough]];
      case Shape::kPlainString:
        out.append('"');
        append_datum_text(type, datum, out);
        out.append('"');
        break;
      case Shape::kStoredText:
        scratch_.clear();
        append_json_string(out, as_utf8(type, as_text(datum), scratch_));
        break;
      case Shape::kJsonb: append_quoted_jsonb_text(type, jsonb_root(datum), out); break;
      case Shape::kString:
        scratch_.clear();
        append_datum_text(type, datum, scratch_);
        append_json_string(out, scratch_.text());
        break;
    }
  }

  std::array<Fragment, static_cast<std::size_t>(Op::kGap) + 1> openings_;
  PlanCache<JsonPlan> plans_;
  Lsn commit_lsn_ = kMaxLsn;
  Xid xid_{};
  Buffer commit_text_;  // the members that a transaction's changes share; the change's LSN goes in at
                        // `lsn_offset_`
  std::size_t lsn_offset_ = 0;
  std::vector<Span> printed_;  // where each column of the last image stands
  std::set<std::size_t> unknown_;
  Buffer scratch_;
};

class JsonRowPrinter final : public JsonPrinter {
 public:
  void print(const ChangeBatch& batch, const Change& change, const FilteredRow& row, Printout& out) override {
    print_new_row(batch, *change.table, row, out);
  }
};

}  // namespace

std::unique_ptr<ChangePrinter> make_json_row_printer() { return std::make_unique<JsonRowPrinter>(); }
std::unique_ptr<ChangePrinter> make_json_printer() { return std::make_unique<JsonPrinter>(); }

}  // namespace walsift
