// One change per line, as docs/rows.md describes.

#include <cmath>

#include "base/digits.h"
#include "base/json_text.h"
#include "base/plain_json.h"
#include "pg/id_text.h"
#include "pg/time.h"
#include "pg/types/encoding.h"
#include "pg/types/jsonb.h"
#include "pg/types/numeric.h"
#include "sink/text/printer.h"

namespace walsift {
namespace {

enum class Shape : std::uint8_t {
  kBool,
  kInt4,
  kInt8,
  kNumber,
  kFloat,
  kNumeric,
  kUuid,
  kTimestamp,
  kTimestampTz,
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
    case kUuid: return Shape::kUuid;
    case kTimestamp: return Shape::kTimestamp;
    case kTimestampTz: return Shape::kTimestampTz;
    case kNumeric: return Shape::kNumeric;
    case kDate: return Shape::kPlainString;
    case kText:
    case kJson: return Shape::kStoredText;
    case kJsonb: return Shape::kJsonb;
    default: return Shape::kString;
  }
}

// Text that is appended again and again. The usual short one is copied as a whole array, in two moves.
class Fragment {
 public:
  Fragment() = default;
  explicit Fragment(std::string_view text) : size_(text.size()), padded_(text) {
    padded_.resize(size_ + kStride);
    padded_.copy(head_.data(), kStride);
  }

  std::size_t room() const { return size_ + kStride; }
  char* write(char* to) const {
    const std::size_t size = size_;
    std::memcpy(to, head_.data(), kStride);
    for (std::size_t at = kStride; at < size; at += kStride) std::memcpy(to + at, &padded_[at], kStride);
    return to + size;
  }
  void append_to(Buffer& out) const { out.advance_to(write(out.prepare_text(room()))); }

 private:
  static constexpr std::size_t kStride = 32;

  std::size_t size_ = 0;
  std::array<char, kStride> head_{};
  std::string padded_;
};

[[gnu::noinline]] void append_member(Buffer& out, std::string_view opening, std::string_view value) {
  out.append(opening);
  append_json_string(out, value);
}

template <std::size_t Size>
char* write_literal(char* to, const char (&text)[Size]) {  // NOLINT(modernize-avoid-c-arrays)
  std::memcpy(to, &text, Size - 1);
  return to + Size - 1;
}

constexpr std::size_t kMaxUsualSize = std::max(kMaxTimeSize, kMaxShortNumericSize) + 2;  // besides a text
constexpr std::size_t kMaxUsualText = 1024;

// Null unless the value is of a common type, well formed, and needs no escape.
[[gnu::always_inline]] inline char* write_usual(char* to, Shape shape, Bytes datum) {
  const auto closed = [to](char* end) {
    *to = *end = '"';
    return end + 1;
  };
  const std::uint8_t* const data = datum.data();
  const std::size_t size = datum.size();
  switch (shape) {
    case Shape::kBool: return data[0] != 0 ? write_literal(to, "true") : write_literal(to, "false");
    case Shape::kInt4: return size == 4 ? write_integer(to, load<std::int32_t>(data)) : nullptr;
    case Shape::kInt8: return size == 8 ? write_integer(to, load<std::int64_t>(data)) : nullptr;
    case Shape::kUuid: return size == 16 ? closed(write_uuid(to + 1, data)) : nullptr;
    case Shape::kTimestamp:
      return size == 8 ? closed(write_timestamp(to + 1, load<Timestamp>(data))) : nullptr;
    case Shape::kTimestampTz:
      return size == 8 ? closed(write_timestamptz(to + 1, load<Timestamp>(data))) : nullptr;
    case Shape::kNumeric: {
      char* const end = write_short_numeric(to + 1, datum);
      return end != nullptr ? closed(end) : nullptr;
    }
    case Shape::kStoredText: return copy_plain_json(datum, to + 1) ? closed(to + 1 + size) : nullptr;
    default: return nullptr;
  }
}

// The members that a transaction's changes share. A change's own LSN stands among them.
class CommitText {
 public:
  void append(const Change& change, Buffer& out) {
    if (change.commit.lsn != lsn_ || change.commit.xid != xid_) move_to(change.commit);
    const std::ptrdiff_t head_size = head_size_, tail_size = tail_size_;
    const Lsn lsn = change.lsn;
    char* to = out.prepare_text(head_.size() + kMaxLsnSize + tail_.size());
    std::memcpy(to, head_.data(), head_.size());
    to = write_lsn(to + head_size, lsn);
    std::memcpy(to, tail_.data(), tail_.size());
    out.advance_to(to + tail_size);
  }

 private:
  [[gnu::noinline]] void move_to(const Commit& commit) {
    lsn_ = commit.lsn;
    xid_ = commit.xid;
    char* to = write_integer(write_literal(head_.data(), R"(,"xid":)"), raw(commit.xid));
    head_size_ = write_literal(to, R"(,"lsn":")") - head_.data();
    to = write_lsn(write_literal(tail_.data(), R"(","commit_lsn":")"), commit.lsn);
    to = write_iso_timestamp(write_literal(to, R"(","commit_time":")"), commit.time);
    tail_size_ = write_literal(to, R"(")") - tail_.data();
  }

  Lsn lsn_ = kMaxLsn;
  Xid xid_{};
  std::array<char, 32> head_{};
  std::array<char, 56 + kMaxTimeSize> tail_{};
  std::ptrdiff_t head_size_ = 0, tail_size_ = 0;
};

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

[[gnu::noinline]] void append_notice(Buffer& out, Op op, const Notice& notice) {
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

  [[gnu::flatten]] void print(const ChangeBatch& batch, const Change& change, const FilteredRow& row,
                              Printout& out) override {
    Buffer& text = out.text;
    openings_[static_cast<std::size_t>(row.op)].append_to(text);
    if (row.op != change.op) append_member(text, R"(,"source_op":)", op_name(change.op));
    if (change.commit.database != nullptr) append_member(text, R"(,"database":)", *change.commit.database);
    const JsonPlan* const plan =
        change.table != nullptr ? &plans_.get(batch, *change.table, compile) : nullptr;
    if (plan != nullptr) plan->names.append_to(text);
    commit_.append(change, text);
    if (change.notice != nullptr) append_notice(text, change.op, *change.notice);
    if (plan != nullptr) append_images(*change.table, *plan, row, out);
    text.append_raw(std::array{'}', '\n'});
  }

 protected:
  void print_new_row(const ChangeBatch& batch, const Table& table, const FilteredRow& row, Printout& out) {
    const JsonPlan& plan = plans_.get(batch, table, compile);
    unknown_.clear();
    append_image(table, plan, row, row.after, {}, out);
    out.text.append('\n');
    out.lacks_value = !unknown_.empty();
  }

 private:
  struct Span {
    std::size_t start = 0, size = 0;
  };

  void append_images(const Table& table, const JsonPlan& plan, const FilteredRow& row, Printout& out) {
    if (!unknown_.empty()) unknown_.clear();
    if (row.has_before()) {
      out.text.append(R"(,"before":)");
      append_image(table, plan, row, row.before, {}, out);
    }
    if (row.has_after()) {
      out.text.append(R"(,"after":)");
      append_image(table, plan, row, row.after, row.before, out);
    }
    if (!unknown_.empty()) append_unknown(table, out);
  }

  [[gnu::noinline]] void append_unknown(const Table& table, Printout& out) {
    out.lacks_value = true;
    std::string_view opening = R"(,"unknown":[)";
    for (const std::size_t i : unknown_)
      append_member(out.text, std::exchange(opening, ","), table.columns[i].name);
    out.text.append(']');
  }

  // It keeps its place in the text to itself, as a member would have to be read again after each store.
  [[gnu::noinline, gnu::flatten]] void append_image(const Table& table, const JsonPlan& plan,
                                                    const FilteredRow& row, std::span<const Value> image,
                                                    std::span<const Value> earlier, Printout& out) {
    if (printed_.size() < plan.members.size()) printed_.resize(plan.members.size());
    Buffer& text = out.text;
    const std::size_t opening = text.size();
    const JsonPlan::Member* const members = plan.members.data();
    char* to = text.prepare_text(0);
    const char* limit = to + text.room();
    for (const std::size_t i : row.columns) {
      const JsonPlan::Member& member = members[i];
      const Value value = image[i];
      if (value.state == Value::State::kStored && value.bytes.size() <= kMaxUsualText) {
        const std::size_t room = member.name.room() + kMaxUsualSize + value.bytes.size();
        if (room > static_cast<std::size_t>(limit - to)) [[unlikely]] {
          text.advance_to(to);
          to = text.prepare_text(room);
          limit = to + text.room();
        }
        if (char* const end = write_usual(member.name.write(to), member.shape, value.bytes)) {
          to = end;
          continue;
        }
      }
      text.advance_to(to);
      append_unusual(table, i, member, image[i], earlier, out);
      to = text.prepare_text(0);
      limit = to + text.room();
    }
    text.advance_to(to);
    if (text.size() == opening) text.append(',');
    text.data()[opening] = '{';
    text.append('}');
  }

  // What is unchanged from the `earlier` image was unusual there too, and is copied.
  [[gnu::noinline]] void append_unusual(const Table& table, std::size_t column,
                                        const JsonPlan::Member& member, const Value& value,
                                        std::span<const Value> earlier, Printout& out) {
    Buffer& text = out.text;
    Span& printed = printed_[column];
    const std::size_t start = text.size();
    if (!earlier.empty() && is_unchanged(earlier[column], value) && printed.size != 0) {
      std::uint8_t* const to = text.extend(printed.size);
      std::memcpy(to, text.data() + printed.start, printed.size);
      *to = ',';
    } else if (!append_column(table, column, member, value, out)) {
      text.truncate(start);
      unknown_.insert(column);
    }
    printed = {start, text.size() - start};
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
      case Shape::kBool:
      case Shape::kInt4:
      case Shape::kInt8:
      case Shape::kNumber: append_datum_text(type, datum, out); break;
      case Shape::kFloat:
        if (datum.size() == 4 ? std::isfinite(load<float>(datum.data()))
                              : std::isfinite(load<double>(datum.data()))) {
          append_datum_text(type, datum, out);
          break;
        }
        [[fallthrough]];
      case Shape::kNumeric:
      case Shape::kUuid:
      case Shape::kTimestamp:
      case Shape::kTimestampTz:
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
  CommitText commit_;
  std::vector<Span> printed_;  // where the unusual values of the last image stand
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
