#include <fmt/core.h>

#include <charconv>
#include <nlohmann/json.hpp>

#include "base/digits.h"
#include "base/error.h"
#include "base/json_depth.h"
#include "base/json_number.h"
#include "base/utf8.h"
#include "catalog/source/snapshot.h"
#include "pg/time.h"
#include "pg/version/major.h"

namespace walsift {
namespace {

using Json = nlohmann::ordered_json;

constexpr std::string_view kFormat = "walsift-snapshot";
constexpr int kVersion = 1;
constexpr std::array<std::string_view, 4> kMissingForms = {"", "array", "stored", "text"};

// Writing

template <class T>
Json encode(const T& value) {
  return value;
}

Json encode(Lsn lsn) { return lsn.text(); }

// Names are kept in the server's encoding, which JSON cannot always hold.
Json encode(const std::string& bytes) {
  if (is_valid_utf8(bytes) && bytes.find('\0') == std::string::npos) return bytes;
  Buffer hex;
  append_hex(hex, to_bytes(bytes));
  return {{"hex", hex.text()}};
}

Json encode(char letter) { return encode(letter == 0 ? std::string() : std::string(1, letter)); }

Json encode(IsSet column) { return column.value; }

Json encode(OnlyColumn column) { return column.number; }

Json encode(const MissingValue& value) {
  if (value.form == MissingValue::Form::kNone) return nullptr;
  return {{"form", kMissingForms.at(static_cast<std::size_t>(value.form))}, {"value", encode(value.bytes)}};
}

Json encode_database(const Catalog& catalog) {
  Json moves = Json::array();
  for (const auto& [lsn, move] : catalog.placement.moves) {
    moves.push_back({{"lsn", encode(lsn)}, {"from", move.from}, {"to", move.to}});
  }
  Json json = {
      {"oid", catalog.placement.database},          {"name", encode(catalog.database.name)},
      {"encoding", catalog.database.encoding},      {"collation", encode(catalog.database.collation)},
      {"tablespace", catalog.placement.tablespace}, {"moves", moves}};
  if (const MoneyFormat& money = catalog.database.money; money.digits)
    json["money"] = {{"digits", *money.digits}, {"dollars", money.dollars}};
  for (const auto& [role, name] : catalog.database.roles)
    json["roles"].push_back(Json::array({role, encode(name)}));
  for (const auto& [lsn, original] : catalog.placement.templates)
    json["templates"].push_back({{"lsn", encode(lsn)}, {"oid", original}});
  return json;
}

Json encode_moment(const CatalogMoment& moment) {
  Json json = {{"timeline", moment.timeline},
               {"earliest", encode(moment.earliest)},
               {"latest", encode(moment.latest)}};
  if (moment.time) json["time"] = iso_timestamp(*moment.time);
  if (moment.database_xmin) json["database_xmin"] = *moment.database_xmin;
  if (moment.xids) {
    json["xids"] = {
        {"xmin", moment.xids->xmin}, {"xmax", moment.xids->xmax}, {"running", moment.xids->running}};
  }
  return json;
}

Json encode_publications(const std::vector<Publication>& publications) {
  Json json = Json::array();
  for (const auto& [name, via_root, entries, excepted] : publications) {
    json.push_back({{"name", name}, {"via_root", via_root}, {"tables", entries}});
    if (!excepted.empty()) json.back()["except"] = excepted;
  }
  return json;
}

// One row to a line, which keeps the file small, and fit for grep and diff.
template <class Row>
void append_catalog(const Catalog& catalog, std::string& out) {
  Json columns = {"xmin"};
  const Row blank;
  Row::fields(blank, [&](const char* name, const auto&, At) { columns.push_back(name); });
  out += fmt::format(",\n\"{}\": {{\"columns\": {}, \"rows\": [", Row::kName, columns.dump());
  const char* separator = "\n";
  Json values = Json::array();
  for (const auto& [key, row] : catalog.all<Row>()) {
    values.clear();
    values.push_back(row.xmin);
    Row::fields(row, [&](const char*, const auto& value, At) { values.push_back(encode(value)); });
    out += std::exchange(separator, ",\n");
    out += values.dump();
  }
  out += "]}";
}

// Reading

// An ordered object copies all its members whenever it grows.
using ParsedJson = nlohmann::json;

template <class T>
void decode(const ParsedJson& json, T& value) {
  value = whole_number<T>(json);
}

void decode(const ParsedJson& json, bool& flag) { json.get_to(flag); }

void decode(const ParsedJson& json, IsSet& column) { json.get_to(column.value); }

void decode(const ParsedJson& json, OnlyColumn& column) { decode(json, column.number); }

template <class T>
void decode(const ParsedJson& json, std::vector<T>& numbers) {
  for (const ParsedJson& each : json.get_ref<const ParsedJson::array_t&>())
    numbers.push_back(whole_number<T>(each));
}

void decode(const ParsedJson& json, Lsn& lsn) {
  const auto parsed = parse_lsn(json.get<std::string>());
  if (!parsed) throw Error(fmt::format("{} is not an LSN", json.dump()));
  lsn = *parsed;
}

template <class T>
T parse_number(std::string_view digits, int base) {
  T value = 0;
  const auto [end, error] = std::from_chars(digits.begin(), digits.end(), value, base);
  if (error != std::errc{} || end != digits.end()) throw Error(fmt::format("\"{}\" is not a number", digits));
  return value;
}

void decode(const ParsedJson& json, std::string& bytes) {
  if (json.is_string()) {
    json.get_to(bytes);
    return;
  }
  const std::string_view hex = json.at("hex").get_ref<const std::string&>();
  for (std::size_t i = 0; i < hex.size(); i += 2) {
    bytes.push_back(static_cast<char>(parse_number<std::uint8_t>(hex.substr(i, 2), 16)));
  }
}

void decode(const ParsedJson& json, char& letter) {
  std::string text;
  decode(json, text);
  letter = text.empty() ? '\0' : text.front();
}

void decode(const ParsedJson& json, MissingValue& value) {
  if (json.is_null()) return;
  const auto* form = std::ranges::find(kMissingForms, json.at("form").get<std::string>());
  if (form == kMissingForms.end()) throw Error("a column's default has an unknown form");
  value.form = static_cast<MissingValue::Form>(form - kMissingForms.begin());
  decode(json.at("value"), value.bytes);
}

void decode_database(const ParsedJson& json, Catalog& catalog) {
  decode(json.at("oid"), catalog.placement.database);
  decode(json.at("name"), catalog.database.name);
  decode(json.at("encoding"), catalog.database.encoding);
  decode(json.at("collation"), catalog.database.collation);
  decode(json.at("tablespace"), catalog.placement.tablespace);
  if (json.contains("money")) {
    MoneyFormat& money = catalog.database.money;
    decode(json.at("money").at("digits"), money.digits.emplace());
    decode(json.at("money").at("dollars"), money.dollars);
    if (money.digits > MoneyFormat::kMaxDigits) throw Error("money has too many digits");
  }
  for (const ParsedJson& role : json.value("roles", ParsedJson::array()))
    decode(role.at(1), catalog.database.roles[whole_number<Oid>(role.at(0))]);
  for (const ParsedJson& move : json.at("moves")) {
    Lsn lsn;
    decode(move.at("lsn"), lsn);
    catalog.placement.moves[lsn] = {whole_number<Oid>(move.at("from")), whole_number<Oid>(move.at("to"))};
  }
  for (const ParsedJson& copy : json.value("templates", ParsedJson::array())) {
    Lsn lsn;
    decode(copy.at("lsn"), lsn);
    catalog.placement.templates[lsn] = whole_number<Oid>(copy.at("oid"));
  }
}

void decode_moment(const ParsedJson& json, CatalogMoment& moment) {
  decode(json.at("timeline"), moment.timeline);
  decode(json.at("earliest"), moment.earliest);
  decode(json.at("latest"), moment.latest);
  if (json.contains("time")) moment.time = parse_timestamp(json.at("time").get<std::string>());
  if (json.contains("database_xmin")) decode(json.at("database_xmin"), moment.database_xmin.emplace());
  if (!json.contains("xids")) return;
  XidSnapshot& xids = moment.xids.emplace();
  decode(json.at("xids").at("xmin"), xids.xmin);
  decode(json.at("xids").at("xmax"), xids.xmax);
  decode(json.at("xids").at("running"), xids.running);
}

template <class Row>
void decode_catalog(const ParsedJson& json, Catalog& catalog) {
  const auto columns = json.at("columns").get<std::vector<std::string>>();
  const auto position_of = [&](const char* name, bool may_lack) {
    const auto found = std::ranges::find(columns, name);
    if (found == columns.end() && !may_lack)
      throw Error(fmt::format("{} lacks the column {}", Row::kName, name));
    return static_cast<std::size_t>(found - columns.begin());
  };
  std::vector<std::size_t> positions = {position_of("xmin", false)};
  const Row blank;
  Row::fields(blank, [&](const char* name, const auto&, At at) {
    positions.push_back(position_of(name, at.is_added()));
  });
  for (const ParsedJson& values : json.at("rows")) {
    Row row;
    auto position = positions.begin();
    decode(values.at(*position), row.xmin);
    Row::fields(row, [&](const char*, auto& value, At) {
      if (*++position < columns.size()) decode(values.at(*position), value);
    });
    catalog.put(std::move(row));
  }
}

Snapshot decode_snapshot(const ParsedJson& json) {
  if (!json.is_object() || json.value("format", "") != kFormat) throw Error("it is not a walsift snapshot");
  if (json.at("version") != kVersion) {
    throw Error(fmt::format("its format has version {}, and this walsift reads {}", json.at("version").dump(),
                            kVersion),
                "Use the walsift that wrote it, or a later one.");
  }
  Snapshot snapshot;
  Catalog& catalog = snapshot.catalog;
  catalog.system_id = parse_number<std::uint64_t>(json.at("system_id").get<std::string>(), 10);
  decode(json.at("major"), catalog.major);
  if (find_major(catalog.major) == nullptr) {
    throw Error(fmt::format("it is of PostgreSQL {}, which this walsift does not know", catalog.major));
  }
  decode_database(json.at("database"), catalog);
  decode_moment(json.at("moment"), snapshot.moment);
  for (const ParsedJson& file : json.at("system_files")) {
    catalog.system_files[{whole_number<Oid>(file.at(0)), whole_number<Oid>(file.at(1))}] =
        whole_number<Oid>(file.at(2));
  }
  for_each_catalog([&]<class Row>(const Row&) {
    if (!std::is_base_of_v<LaterRow, Row> || json.contains(Row::kName))
      decode_catalog<Row>(json.at(Row::kName), catalog);
  });
  for (const ParsedJson& each : json.value("publications", ParsedJson::array())) {
    snapshot.publications.push_back({each.at("name"), each.at("via_root"), each.at("tables")});
    decode(each.value("except", ParsedJson::array()), snapshot.publications.back().excepted);
  }
  return snapshot;
}

}  // namespace

std::string snapshot_to_json(const Catalog& catalog, const CatalogMoment& moment,
                             const std::vector<Publication>& publications) {
  Json files = Json::array();
  for (const auto& [file, relation] : catalog.system_files)
    files.push_back({file.tablespace, file.number, relation});
  // The system identifier is a string, as many JSON tools round numbers of its size.
  std::string out = fmt::format(
      "{{\"format\": \"{}\", \"version\": {}, \"system_id\": \"{}\", \"major\": {},\n"
      "\"database\": {},\n\"moment\": {},\n\"system_files\": {}",
      kFormat, kVersion, catalog.system_id, catalog.major, encode_database(catalog).dump(),
      encode_moment(moment).dump(), files.dump());
  if (!publications.empty()) out += ",\n\"publications\": " + encode_publications(publications).dump();
  for_each_catalog([&]<class Row>(const Row&) {
    if (catalog.follows<Row>()) append_catalog<Row>(catalog, out);
  });
  return out + "}\n";
}

Snapshot snapshot_from_json(std::string_view text, const std::string& origin) {
  const auto refuse = [&](std::string_view cause, const std::string& remedy) {
    return Error(fmt::format("\"{}\"", origin), fmt::format("the snapshot cannot be read: {}", cause),
                 remedy.empty() ? "Take a new one with `walsift snapshot`." : remedy);
  };
  try {
    return decode_snapshot(ParsedJson::parse(shallow_json(without_byte_order_mark(text))));
  } catch (const ParsedJson::exception& error) {
    const std::string_view message = error.what();
    throw refuse(message.substr(message.find(' ') + 1), {});
  } catch (const Error& error) {
    throw refuse(error.cause(), error.remedy());
  }
}

}  // namespace walsift
