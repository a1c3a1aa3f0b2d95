#include "inspect/common/fields_json.h"

#include <fmt/core.h>

#include <cmath>
#include <utility>

#include "base/json_text.h"
#include "pg/id_text.h"
#include "pg/time.h"

// NOLINTBEGIN(misc-no-recursion): the depth is fixed by the decoders.

namespace walsift {
namespace {

class JsonValues {
 public:
  explicit JsonValues(Buffer& out) : out_(out) {}

  void print_all(Siblings fields) {
    bool is_first = true;
    for (const RecordField& field : fields) {
      if (!std::exchange(is_first, false)) out_.append(',');
      if (!field.name.text().empty()) {
        out_.append('"');
        out_.append(field.name.text());
        out_.append("\":");
      }
      std::visit([&](const auto& value) { print(value, field); }, field.value);
    }
  }

 private:
  template <class T>
  void print(const T& value, const RecordField& /*field*/) {
    print(value);
  }
  void print(RecordField::List /*kind*/, const RecordField& field) { print_children('[', field, ']'); }
  void print(RecordField::Object /*kind*/, const RecordField& field) { print_children('{', field, '}'); }

  void print_children(char open, const RecordField& parent, char close) {
    out_.append(open);
    print_all(Siblings::children_of(parent));
    out_.append(close);
  }

  void print(std::uint64_t number) {
    out_.advance_to(write_integer(out_.prepare_text(kMaxIntegerSize), number));
  }
  void print(std::int64_t number) { append_integer(out_, number); }
  void print(FullXid xid) { append_integer(out_, raw(xid)); }
  void print(bool flag) { out_.append(flag ? "true" : "false"); }
  void print(double number) { out_.append(std::isfinite(number) ? fmt::format("{}", number) : "null"); }
  void print(std::string_view text) { append_json_string(out_, text); }
  void print(Lsn lsn) { close_string(write_lsn(open_string(kMaxLsnSize), lsn)); }
  void print(RelFile file) { close_string(write_file(open_string(kMaxFileSize), file)); }
  void print(RecordField::Time time) {
    close_string(write_iso_timestamp(open_string(kMaxTimeSize), time.value));
  }
  void print(RecordField::Blob blob) {
    close_string(write_hex(open_string(2 * blob.bytes.size()), blob.bytes));
  }

  void print(RecordField::Numbers numbers) {
    out_.append('[');
    for (std::size_t i = 0; i < numbers.count; ++i) {
      if (i > 0) out_.append(',');
      append_integer(out_, numbers[i]);
    }
    out_.append(']');
  }

  char* open_string(std::size_t room) {
    out_.append('"');
    return out_.prepare_text(room);
  }
  void close_string(const char* end) {
    out_.advance_to(end);
    out_.append('"');
  }

  Buffer& out_;
};

}  // namespace

void print_json_members(const Fields& fields, Buffer& out) { JsonValues(out).print_all(fields.top()); }

}  // namespace walsift

// NOLINTEND(misc-no-recursion)
