#include "sink/export/manifest_json.h"

#include "base/json_depth.h"
#include "sink/export/manifest_values.h"

namespace walsift {
namespace {

using manifest_io::Json;
using manifest_io::Reader;
using manifest_io::Writer;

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
    manifest_io::require(content.checkpoint > 0 && content.settings, "its content");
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
