#include "dump/json_printer.h"

#include <fmt/core.h>

#include <cmath>

#include "base/json_text.h"
#include "dump/relation_names.h"
#include "dump/text_printer.h"
#include "dump/volume.h"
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
    out_.advance_to(write_decimal(out_.prepare_text(kMaxIntegerSize), number));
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

void JsonPrinter::print(const Record& record, Buffer& out) {
  types_.of(record.rmgr(), record.info()).decode(record, fields_);
  frame_.clear();
  frame_.add("lsn", record.lsn());
  frame_.add("previous_lsn", record.raw().previous());
  frame_.add("xid", record.xid());
  if (const auto top_xid = record.top_xid()) frame_.add("top_xid", *top_xid);
  if (const auto origin = record.origin()) frame_.add("origin", *origin);
  frame_.add("rmgr", rmgr_name(record.rmgr()));
  frame_.add("type", record_type_name(record.major(), record.rmgr(), record.info()));
  frame_.add("size", record.raw().size());
  frame_.add("image_size", image_size(record));
  frame_.add_objects("blocks", record.blocks(),
                     [&](const BlockRef& block) { add_block(block, record.lsn()); });
  if (const Packed<RelFile> files = files_managed_by(record); !files.empty()) {
    frame_.add_objects("files", files, [&](RelFile file) { add_file(file, record.lsn()); });
  }

  out.append('{');
  print_json_members(frame_, out);
  out.append(R"(,"fields":{)");
  print_json_members(fields_, out);
  out.append("}}\n");
}

void JsonPrinter::add_file(RelFile file, Lsn lsn) {
  frame_.add("file", file);
  const RelationNames::Name* const name = names_ != nullptr ? names_->find(file, lsn) : nullptr;
  if (name == nullptr) return;
  frame_.add("relation", std::string_view(name->relation));
  frame_.add("table", std::string_view(name->table));
}

void JsonPrinter::add_block(const BlockRef& block, Lsn lsn) {
  frame_.add("id", block.id);
  add_file(block.file, lsn);
  frame_.add("fork", fork_name(block.fork));
  frame_.add("block", block.number);
  frame_.add("data_size", block.data.size());
  if (!block.has_image()) return;
  frame_.add_object("image", [&] {
    frame_.add("size", block.image.stored.size());
    frame_.add("hole_offset", block.image.hole_offset);
    frame_.add("hole_length", block.image.hole_length);
    frame_.add("compression", compression_name(block.image.compression));
    frame_.add("apply", block.image.apply);
  });
}

}  // namespace walsift

// NOLINTEND(misc-no-recursion)
