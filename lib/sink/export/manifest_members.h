// The members that each part of a manifest has in JSON, and what makes them valid. See docs/formats.md.
#pragma once

#include <fmt/core.h>

#include "base/error.h"
#include "sink/export/manifest.h"
#include "sink/export/output_names.h"

namespace walsift::manifest_io {

// Each structure lists its members once, for both the Writer and the Reader.

template <class Io>
void members(Io& io, Field& field) {
  io("name", field.name);
  io("number", field.number);
  io("type", field.type.scalar);
  io("nullable", field.type.nullable);
  io.unless_default("shape", field.type.shape);
  io.unless_default("precision", field.type.precision);
  io.unless_default("scale", field.type.scale);
  io.unless_default("spatial", field.type.spatial);
  io.unless_default("srid", field.type.srid);
  io.unless_default("as_stored", field.type.as_stored);
  io.unless_default("chosen", field.chosen);
  io.unless_default("stored_as", field.stored_as);
  io.unless_default("low_cardinality", field.low_cardinality);
  io.unless_default("codec", field.codec);
  io.unless_default("hash", field.hash);
}

template <class Io>
void members(Io& io, Arrangement::Name& name) {
  io("name", name.written);
  io("number", name.number);
}

template <class Io>
void members(Io& io, Arrangement& design) {
  io("checksum", design.checksum);
  io("mode", design.mode);
  io.unless_default("order_by", design.order_by);
  io.unless_default("partition_by", design.partition_by);
  io.unless_default("ttl", design.ttl);
  io.unless_default("settings", design.settings);
  io.unless_default("names", design.names);
  io.unless_default("placing", design.placing);
  io.unless_default("expiring", design.expiring);
}

template <class Io>
void members(Io& io, Layout& layout) {
  io("columns", layout.columns);
  io("key", layout.key);
  io.unless_default("marks_unknown", layout.marks_unknown);
  io.unless_default("design", layout.design);
}

template <class Io>
void members(Io& io, BatchFile& batch) {
  io("file", batch.name);
  io("rows", batch.rows);
  io("bytes", batch.bytes);
  io("crc32c", batch.crc32c);
  io.unless_default("first", batch.first);
  io.unless_default("merged", batch.merged);
  io.unless_default("recent", batch.recent);
}

template <class Io>
void members(Io& io, CreateStep& step) {
  io("layout", step.layout);
  io("replaces", step.replaces);
}

template <class Io>
void members(Io& io, RenameStep& step) {
  io("to", step.to);
}

template <class Io>
void members(Io& io, DropStep& step) {
  io.unless_default("kept_as", step.kept_as);
}

template <class Io>
void members(Io& io, TruncateStep& step) {
  io("relations", step.relations);
}

template <class Io>
void members(Io& io, AlterStep::Fill& fill) {
  io("column", fill.column);
  io("relations", fill.relations);
  io("cells", fill.cells);
  io("exact", fill.exact);
}

template <class Io>
void members(Io& io, AlterStep::Relabel& relabel) {
  io("column", relabel.column);
  io("from", relabel.from);
  io("to", relabel.to);
}

template <class Io>
void members(Io& io, AlterStep& step) {
  io("before", step.before);
  io("after", step.after);
  io("fills", step.fills);
  io("relabels", step.relabels);
}

template <class Io>
void members(Io& io, CopyStep& step) {
  io("from", step.from);
  io("relations", step.relations);
  io("layout", step.layout);
  io.as_text("seq", step.seq);
}

template <class Io>
void members(Io& /*io*/, MarkStep& /*step*/) {}

template <class Io>
void members(Io& /*io*/, RewindStep& /*step*/) {}

template <class Io>
void members(Io& io, Entry& entry) {
  io("n", entry.number);
  io("lsn", entry.lsn);
  io("oid", entry.oid);
  io("table", entry.table);
  io("folder", entry.folder);
  io("kind", entry.action);
  io.unless_default("refill", entry.refill);
  io.unless_default("refill_lsn", entry.refill_lsn);
  io.unless_default("chain", entry.chain);
  std::visit([&](auto& action) { members(io, action); }, entry.action);
}

template <class Io>
void members(Io& io, SourceIdentity& source) {
  io.as_text("system_id", source.system_id);
  io("major", source.major);
  io("database_oid", source.database);
  io("database", source.database_name);
}

template <class Io>
void members(Io& io, IdlePlace& place) {
  io("design", place.design);
  io.unless_default("name", place.name);
  io.unless_default("database", place.database);
}

template <class Io>
void members(Io& io, ExportSettings& settings) {
  io("format", settings.format);
  io("tables", settings.tables);
  io("as_string", settings.mapping.as_string);
  io("mark_unknown", settings.mapping.mark_unknown);
  io("initial_load", settings.initial_load);
  io("start", settings.start);
  io("since", settings.since);
  io.unless_default("exclude_tables", settings.exclusions.tables);
  io.unless_default("exclude_columns", settings.exclusions.columns);
  io.unless_default("excepted", settings.exclusions.excepted);
  io.unless_default("idle_places", settings.idle_places);
}

template <class Io>
void members(Io& io, Binding::ColumnName& column) {
  io("name", column.name);
  io("number", column.number);
}

template <class Io>
void members(Io& io, Binding& binding) {
  io("entry", binding.entry);
  io.unless_default("published", binding.published);
  io.unless_default("level", binding.level);
  io.unless_default("generation", binding.generation);
  io.unless_default("lent", binding.lent);
  io.unless_default("columns", binding.columns);
  io("first_columns", binding.first_columns);
}

template <class Io>
void members(Io& io, BoundTable& table) {
  io("oid", table.oid);
  io("entries", table.bindings);
}

template <class Io>
void members(Io& io, FirstMarker& marker) {
  io("entry", marker.entry);
  io("time", marker.time);
}

template <class Io>
void members(Io& io, SetAside& aside) {
  io("since", aside.since);
  io("refused", aside.refused);
  io("cause", aside.cause);
  io("obstacle", aside.obstacle);
  io.unless_default("unlogged", aside.unlogged);
  io.unless_default("held_by", aside.held_by);
}

template <class Io>
void members(Io& io, DesignTies& ties) {
  io("designs", ties.designs);
  io.unless_default("borrowed", ties.borrowed);
  io.unless_default("columns", ties.columns);
  io.unless_default("named_by", ties.named_by);
  io.unless_default("is_named", ties.is_named);
  io.unless_default("partitions", ties.partitions);
  io.unless_default("clear", ties.clear);
}

template <class Io>
void members(Io& io, ExportedTable& table) {
  io("oid", table.oid);
  io("source_schema", table.schema);
  io("source_table", table.source_name);
  io("folder", table.folder);
  io.unless_default("name", table.name);
  io.unless_default("kept_as", table.kept_as);
  io.unless_default("loaded_at", table.loaded_at);
  io.unless_default("loaded_timeline", table.loaded_timeline);
  io.unless_default("loading", table.loading);
  io.unless_default("addresses_moved", table.addresses_moved);
  io.unless_default("as_string", table.as_string);
  io.unless_default("first_marker", table.first_marker);
  io.unless_default("prints_types", table.forms.prints_types);
  io.unless_default("has_chunks", table.forms.has_chunks);
  io.unless_default("ties", table.ties);
  io.unless_default("layout", table.layout);
  io.unless_default("reloaded_from", table.reloaded_from);
  io.unless_default("set_aside", table.set_aside);
  io.unless_default("key", table.key);
  io.unless_default("stand_ins", table.stand_ins);
  io.unless_default("expiring", table.expiring);
  io.unless_default("is_dated", table.is_dated);
  io.unless_default("only_inserts", table.only_inserts);
}

template <class Io>
void members(Io& io, RowAddress& address) {
  io("relation", address.relation);
  io("block", address.row.block);
  io("item", address.row.offset);
}

template <class Io>
void members(Io& io, Position& position) {
  io("next", position.next);
  io("restart", position.restart);
  io("timeline", position.timeline);
  io("state", position.state);
  io.unless_default("witness", position.witness.last.lsn);
  io.unless_default("witness_crc", position.witness.last.crc);
  io.unless_default("later_witness", position.witness.checkpoint.lsn);
  io.unless_default("later_witness_crc", position.witness.checkpoint.crc);
  io.unless_default("loading", position.loading);
}

template <class Io>
void members(Io& io, ManifestUpdate& update) {
  io("checkpoint", update.checkpoint);
  io("position", update.position);
  io("options", update.settings);
  io("tables", update.tables);
  io.unless_default("bindings", update.bindings);
  io("entries", update.entries);
}

inline void require(bool holds, std::string_view what) {
  if (!holds) throw Error(fmt::format("{} is not valid", what));
}

template <class T>
void validate(const T& /*value*/) {}

inline void validate(const Layout& layout) {
  for (const std::size_t index : layout.key) require(index < layout.columns.size(), "a key");
  for (const Arrangement::Name& name : layout.design.names)
    require(layout.find(name.number) != nullptr, "a design");
  for (const std::int16_t number : layout.design.expiring)
    require(layout.find(number) != nullptr, "a design");
  for (const Field& field : layout.columns) {
    require(field.type.precision <= ColumnType::kMaxPrecision && field.type.scale <= field.type.precision,
            "a decimal type");
  }
}

inline void validate(const AlterStep& step) {
  for (const AlterStep::Fill& fill : step.fills) {
    const Field* const field = step.after.find(fill.column);
    require(field != nullptr && (field->type.shape == Shape::kArray || fill.cells.size() == 1), "a fill");
  }
}

inline void validate(const BatchFile& batch) {
  require(is_file_name(batch.name) && (batch.recent.empty() || is_file_name(batch.recent)), "a file name");
}
inline void validate(const Entry& entry) { require(is_file_name(entry.folder), "a folder name"); }
inline void validate(const ExportedTable& table) { require(is_file_name(table.folder), "a folder name"); }

}  // namespace walsift::manifest_io
