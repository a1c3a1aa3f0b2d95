// The small files: of an archive, of a backup, of a server, and walsift's own.

#include "base/crc32c.h"
#include "catalog/table_builder.h"
#include "inspect/explain/log_digest.h"
#include "pg/control_file.h"
#include "sink/export/manifest_json.h"
#include "storage/archive/lineage.h"
#include "support.h"

namespace walsift::fuzz {
namespace {

void use_snapshot(std::string_view text) {
  Snapshot read = snapshot_from_json(text, "input");
  snapshot_to_json(read.catalog, read.moment, read.publications);
  store_printed_defaults(read.catalog);
  TableBuilder builder(read.catalog);
  for (const auto& [key, relation] : read.catalog.all<ClassRow>()) {
    const BuiltTable* const built = builder.table(relation.oid);
    if (built == nullptr) continue;
    for (const Column& column : built->table->columns) {
      type_name(*column.type, column.typmod);
      Buffer out;
      if (column.missing.state != Value::State::kNull)
        append_value_text(*column.type, column.missing.value(), out);
    }
  }
}

// A manifest, and behind a zero byte a line of its journal.
void use_manifest(std::string_view text) {
  const std::size_t end = text.find('\0');
  Manifest manifest = parse_manifest(text.substr(0, end));
  if (end != std::string_view::npos) manifest.apply(parse_update(text.substr(end + 1)));
  manifest_json(manifest);
}

// It ends in its checksum.
void use_control_file(Bytes content, const Major& major) {
  Buffer file;
  file.append(content);
  file.append_raw(crc32c(content));
  parse_control_file(file.bytes(), major);
}

void use_log(std::string_view text) {
  LogDigest digest(16 << 20);
  parse_log(text, [&](const LogEntry& entry) { digest.add(entry); });
  digest.trouble();
}

}  // namespace

void run(std::uint8_t mode, Bytes input) {
  enum Mode : std::uint8_t { kHistory, kLabel, kControl, kVersion, kSnapshot, kManifest, kLog, kCount };
  const std::string_view text = as_text(input);
  switch (mode % kCount) {
    case kHistory: parse_history(9, text); break;
    case kLabel: parse_backup_label(text); break;
    case kControl:
      use_control_file(input, supported_majors()[mode / kCount % supported_majors().size()]);
      break;
    case kVersion: parse_version_file(text); break;
    case kSnapshot: use_snapshot(text); break;
    case kManifest: use_manifest(text); break;
    default: use_log(text);
  }
}

}  // namespace walsift::fuzz
