#include "inspect/dump/record_json.h"

#include <fmt/core.h>

#include "inspect/common/fields_json.h"
#include "inspect/common/relation_names.h"
#include "inspect/common/volume.h"
#include "inspect/dump/record_text.h"

namespace walsift {
void RecordJsonPrinter::print(const Record& record, Buffer& out) {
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

void RecordJsonPrinter::add_file(RelFile file, Lsn lsn) {
  frame_.add("file", file);
  const RelationNames::Name* const name = names_ != nullptr ? names_->find(file, lsn) : nullptr;
  if (name == nullptr) return;
  frame_.add("relation", std::string_view(name->relation));
  frame_.add("table", std::string_view(name->table));
}

void RecordJsonPrinter::add_block(const BlockRef& block, Lsn lsn) {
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
