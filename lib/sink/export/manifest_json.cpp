#include "sink/export/manifest_json.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/json_depth.h"
#include "base/json_number.h"
#include "sink/export/output_names.h"

namespace walsift {
namespace {

using Json = nlohmann::json;

// In the order of Entry::Action, of Shape and of Refill.
constexpr std::array<std::string_view, 9> kKinds = {"batch", "create", "rename",       "drop",  "truncate",
                                                    "alter", "copy",   "mark_unknown", "rewind"};
constexpr std::array<std::string_view, 2> kShapes = {"single", "array"};
constexpr std::array<std::string_view, 3> kSpatials = {"no", "planar", "spherical"};
constexpr std::array<std::string_view, 4> kRefills = {"none", "begins", "continues", "ends"};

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
  io.unless_default("alias", batch.alias);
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
}

template <class Io>
void members(Io& io, DesignTies& ties) {
  io("designs", ties.designs);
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
  io.unless_default("loaded_at", table.loaded_at);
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

class Writer {
 public:
  template <class T>
  void operator()(const char* name, const T& value) {
    object_[name] = write(value);
  }
  template <class T>
  void unless_default(const char* name, const T& value) {
    if (value != T{}) (*this)(name, value);
  }
  // Many readers of JSON would round it.
  void as_text(const char* name, std::uint64_t value) { object_[name] = std::to_string(value); }

  static Json write(const std::string& text) { return text; }
  static Json write(Lsn lsn) { return lsn.text(); }
  static Json write(Oid oid) { return raw(oid); }
  static Json write(Scalar scalar) { return scalar_name(scalar); }
  static Json write(Shape shape) { return kShapes.at(static_cast<std::size_t>(shape)); }
  static Json write(ColumnType::Spatial kind) { return kSpatials.at(static_cast<std::size_t>(kind)); }
  static Json write(Refill refill) { return kRefills.at(static_cast<std::size_t>(refill)); }
  static Json write(Mode mode) { return kModeNames.at(static_cast<std::size_t>(mode)); }
  static Json write(const Entry::Action& action) { return kKinds.at(action.index()); }
  template <class T>
  static Json write(const std::optional<T>& value) {
    return value ? write(*value) : Json();
  }
  template <class T>
  static Json write(const std::vector<T>& values) {
    Json array = Json::array();
    for (const T& value : values) array.push_back(write(value));
    return array;
  }
  template <class T>
  static Json write(const T& value) {
    if constexpr (std::is_integral_v<T>) {
      return value;
    } else {
      Writer writer;
      members(writer, const_cast<T&>(value));
      return std::move(writer.object_);
    }
  }

 private:
  Json object_ = Json::object();
};

void require(bool holds, std::string_view what) {
  if (!holds) throw Error(fmt::format("{} is not valid", what));
}

template <std::size_t Size>
std::size_t index_in(const std::array<std::string_view, Size>& names, const Json& json) {
  const auto* const found = std::ranges::find(names, json.get<std::string>());
  require(found != names.end(), json.get<std::string>());
  return static_cast<std::size_t>(found - names.begin());
}

template <class T>
void validate(const T& /*value*/) {}

void validate(const Layout& layout) {
  for (const std::size_t index : layout.key) require(index < layout.columns.size(), "a key");
  for (const Arrangement::Name& name : layout.design.names)
    require(layout.find(name.number) != nullptr, "a design");
  for (const Field& field : layout.columns) {
    require(field.type.precision <= ColumnType::kMaxPrecision && field.type.scale <= field.type.precision,
            "a decimal type");
  }
}

void validate(const AlterStep& step) {
  for (const AlterStep::Fill& fill : step.fills) {
    const Field* const field = step.after.find(fill.column);
    require(field != nullptr && (field->type.shape == Shape::kArray || fill.cells.size() == 1), "a fill");
  }
}

void validate(const BatchFile& batch) {
  require(is_file_name(batch.name) && (batch.alias.empty() || is_file_name(batch.alias)), "a file name");
}
void validate(const Entry& entry) { require(is_file_name(entry.folder), "a folder name"); }
void validate(const ExportedTable& table) { require(is_file_name(table.folder), "a folder name"); }

class Reader {
 public:
  explicit Reader(const Json& object) : object_(object) {}

  template <class T>
  void operator()(const char* name, T& value) {
    read(object_.at(name), value);
  }
  template <class T>
  void unless_default(const char* name, T& value) {
    if (object_.contains(name)) (*this)(name, value);
  }
  void as_text(const char* name, std::uint64_t& value) {
    const auto text = object_.at(name).get<std::string>();
    const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
    require(error == std::errc{} && *end == '\0', name);
  }

  static void read(const Json& json, std::string& text) { json.get_to(text); }
  static void read(const Json& json, bool& flag) { json.get_to(flag); }
  static void read(const Json& json, Oid& oid) { oid = whole_number<Oid>(json); }
  static void read(const Json& json, Lsn& lsn) { lsn = parsed(json, parse_lsn); }
  static void read(const Json& json, Scalar& scalar) { scalar = parsed(json, parse_scalar); }
  static void read(const Json& json, Shape& shape) { shape = static_cast<Shape>(index_in(kShapes, json)); }
  static void read(const Json& json, ColumnType::Spatial& kind) {
    kind = static_cast<ColumnType::Spatial>(index_in(kSpatials, json));
  }
  static void read(const Json& json, Refill& refill) {
    refill = static_cast<Refill>(index_in(kRefills, json));
  }
  static void read(const Json& json, Mode& mode) { mode = static_cast<Mode>(index_in(kModeNames, json)); }
  static void read(const Json& json, Entry::Action& action) {
    const std::array<Entry::Action, kKinds.size()> actions = {BatchFile{}, CreateStep{},   RenameStep{},
                                                              DropStep{},  TruncateStep{}, AlterStep{},
                                                              CopyStep{},  MarkStep{},     RewindStep{}};
    action = actions[index_in(kKinds, json)];
  }
  template <class T>
  static void read(const Json& json, std::optional<T>& value) {
    if (!json.is_null()) read(json, value.emplace());
  }
  template <class T>
  static void read(const Json& json, std::vector<T>& values) {
    for (const Json& element : json.get_ref<const Json::array_t&>()) read(element, values.emplace_back());
  }
  template <class T>
  static void read(const Json& json, T& value) {
    if constexpr (std::is_integral_v<T>) {
      value = whole_number<T>(json);
    } else {
      Reader reader(json);
      members(reader, value);
      validate(value);
      if constexpr (std::is_same_v<T, Entry>) {
        std::visit([](const auto& action) { validate(action); }, value.action);
      }
    }
  }

 private:
  template <class T>
  static T parsed(const Json& json, std::optional<T> (*parse)(std::string_view)) {
    const std::optional<T> value = parse(json.get<std::string>());
    require(value.has_value(), json.get<std::string>());
    return *value;
  }

  const Json& object_;
};

template <class T>
std::string line(const T& value) {
  return Writer::write(value).dump(-1, ' ', false, Json::error_handler_t::replace);
}

// One item to a line, so that people and grep can read a long list.
template <class Items, class Project = std::identity>
std::string lines(const Items& items, Project project = {}) {
  std::string text;
  for (const auto& item : items) text += (text.empty() ? "\n" : ",\n") + line(std::invoke(project, item));
  return "[" + text + "\n]";
}

template <class Parse>
auto parse_json(std::string_view text, Parse parse) {
  try {
    return parse(Json::parse(shallow_json(text)));
  } catch (const Json::exception& error) {
    const std::string_view message = error.what();
    throw Error(std::string(message.substr(message.find(' ') + 1)));
  }
}

}  // namespace

std::string manifest_json(const Manifest& manifest) {
  return fmt::format(
      "{{\"version\":{},\n\"id\":{},\n\"source\":{},\n\"options\":{},\n\"checkpoint\":{},\n\"position\":{},\n"
      "\"began\":{},\n\"pruned\":{},\n\"pruned_chain\":{},\n\"tables\":{},\n\"bindings\":{},\n\"entries\":{}}"
      "}\n",
      manifest.version(), line(manifest.id), line(manifest.source), line(manifest.settings),
      manifest.checkpoint, line(manifest.position), line(manifest.began), manifest.pruned,
      manifest.pruned_chain, lines(manifest.tables, &std::pair<const Oid, ExportedTable>::second),
      lines(manifest.bindings, [](const auto& each) { return BoundTable{each.first, each.second}; }),
      lines(manifest.entries));
}

std::string update_json(const ManifestUpdate& update) { return line(update) + "\n"; }

std::string entry_json(const Entry& entry) { return line(entry); }

Manifest parse_manifest(std::string_view json) {
  return parse_json(json, [](const Json& object) {
    if (object.at("version") != Manifest::kVersion && object.at("version") != Manifest::kLatestVersion) {
      throw Error(fmt::format("its format has version {}, and this walsift reads up to version {}",
                              object.at("version").dump(), Manifest::kLatestVersion),
                  "Use the release of walsift that wrote it, or a later one.");
    }
    Manifest manifest;
    Reader reader(object);
    reader("id", manifest.id);
    reader("source", manifest.source);
    reader.unless_default("began", manifest.began);
    reader("pruned", manifest.pruned);
    reader.unless_default("pruned_chain", manifest.pruned_chain);
    ManifestUpdate content;
    members(reader, content);
    require(content.checkpoint > 0 && content.settings, "its content");
    manifest.checkpoint = content.checkpoint - 1;
    manifest.apply(std::move(content));
    return manifest;
  });
}

ManifestUpdate parse_update(std::string_view json) {
  return parse_json(json, [](const Json& object) {
    ManifestUpdate update;
    Reader::read(object, update);
    return update;
  });
}

}  // namespace walsift
