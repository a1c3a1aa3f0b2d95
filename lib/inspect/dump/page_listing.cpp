#include "wal/pages.h"

#include "inspect/common/fields_json.h"
#include "inspect/dump/dump.h"
#include "inspect/dump/record_json.h"
#include "storage/archive/file_names.h"

namespace walsift {
namespace {

using namespace std::string_view_literals;

constexpr std::size_t kWriteSize = 64 << 10;
constexpr std::array kPageFlags = {"FIRST_IS_CONTRECORD"sv, "LONG_HEADER"sv, "BKP_REMOVABLE"sv,
                                   "FIRST_IS_OVERWRITE_CONTRECORD"sv};
constexpr std::string_view kPageWording =
    "<segment.segment: <path>, system id: <system_id>, segment size: <segment_size>, page size: "
    "<page_size>\n>"
    "page: <lsn>, <state=blank?blank|magic: <magic:hex>, tli: <timeline>, address: <address>, "
    "remaining: <remaining>, flags: [<flags*<>|, >]<state=sound?|, <state>>>\n";

std::string_view state_of(const WalPage& page) {
  if (!page.fault) return "sound";
  if (page.fault == Fault::kBlankPage) return "blank";
  return page.fault == Fault::kStalePage ? "recycled" : "invalid";
}

// `system_id` is text because JSON's readers round numbers that are so large.
void describe(const WalPage& page, std::string_view system_id, Fields& out) {
  out.clear();
  out.add("lsn", page.lsn);
  out.add("state", state_of(page));
  out.add("magic", page.header.magic);
  out.add("timeline", page.header.timeline);
  out.add("address", page.header.address);
  out.add("remaining", page.header.remaining);
  out.add_flags("flags", page.header.flags, kPageFlags);
  if (!page.segment) return;
  const SegmentHeader segment = *page.segment;
  out.add_object("segment", [&] {
    out.add("path", page.file);
    out.add("system_id", system_id);
    out.add("segment_size", segment.segment_size);
    out.add("page_size", segment.page_size);
  });
}

}  // namespace

void dump_pages(const Archive& archive, const DumpOptions& options, ThreadPool& pool, File& out) {
  const Wording wording(kPageWording);
  ValuePrinter values(dialect_of(*archive.identity().major));
  Fields fields;
  Buffer text;
  std::uint64_t count = 0;
  const auto flush = [&] {
    out.write(text.bytes());
    text.clear();
  };
  const auto print = [&](const WalPage& page) {
    const std::string system_id = page.segment ? std::to_string(page.segment->system_id) : "";
    describe(page, system_id, fields);
    if (options.json) {
      text.append('{');
      print_json_members(fields, text);
      text.append("}\n");
    } else {
      wording.print(fields, values, text);
    }
    if (text.size() >= kWriteSize) flush();
    return ++count != options.limit && (options.interrupted == nullptr || !*options.interrupted);
  };
  try {
    const RangeOptions& range = options.range;
    for_each_page(archive, {.lineage = range.lineage, .start = range.start, .end = range.end}, pool, print);
  } catch (const WalError&) {
    flush();
    throw;
  }
  flush();
}

}  // namespace walsift
