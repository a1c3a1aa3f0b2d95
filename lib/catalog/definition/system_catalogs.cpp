#include "catalog/definition/system_catalogs.h"

#include <fmt/core.h>

#include <algorithm>
#include <unordered_map>

#include "catalog/source/backup_catalog.h"
#include "catalog/type_builder.h"
#include "pg/types/array.h"
#include "redo/backup/relation_pages.h"
#include "redo/values/toast_store.h"

namespace walsift {
namespace {

constexpr Oid kCatalogSchema{11};
constexpr Oid kNameType{19};
constexpr const char* kUnsoundCatalog = "Use a sound copy of the backup, or another backup.";

// Their files are announced together, so that they share a pass over the backup and the WAL. Any other
// catalog can be read too, at the cost of its own.
constexpr std::string_view kUsualCatalogs[] = {"pg_am",         "pg_attrdef",
                                               "pg_attribute",  "pg_cast",
                                               "pg_class",      "pg_collation",
                                               "pg_constraint", "pg_depend",
                                               "pg_enum",       "pg_description",
                                               "pg_extension",  "pg_index",
                                               "pg_inherits",   "pg_largeobject_metadata",
                                               "pg_namespace",  "pg_opclass",
                                               "pg_operator",   "pg_policy",
                                               "pg_proc",       "pg_partitioned_table",
                                               "pg_range",      "pg_rewrite",
                                               "pg_sequence",   "pg_statistic_ext",
                                               "pg_trigger",    "pg_ts_config",
                                               "pg_ts_dict",    "pg_type"};

}  // namespace

// One catalog's rows, in memory.
class SystemTable {
 public:
  SystemTable(SystemCatalogs& catalogs, const ClassRow& relation, const RelFile& file,
              std::optional<RelFile> toast)
      : catalogs_(catalogs), name_(relation.name), toast_(toast) {
    for (const auto& [key, column] : catalogs.catalog().parts<AttributeRow>(relation.oid)) {
      if (column.number <= 0) continue;
      positions_.emplace(column.name, columns_.size());
      columns_.push_back({storage_of(column.length, column.alignment), column.type == kNameType});
    }
    read(file, [this](Bytes tuple) { rows_.emplace_back(*this, tuple); });
  }

  std::string text(std::string_view stored) const { return catalogs_.text(stored); }
  const std::vector<SystemRow>& rows() const { return rows_; }

  const std::vector<SystemRow>& where(std::string_view column, Oid value) {
    const auto [index, is_new] = indexes_.try_emplace(position(column));
    if (is_new) {
      for (const SystemRow& row : rows_) index->second[row.oid(column)].push_back(row);
    }
    const auto found = index->second.find(value);
    return found == index->second.end() ? no_rows_ : found->second;
  }

  bool has(Tuple tuple, std::string_view column) const {
    const auto found = positions_.find(column);
    return found != positions_.end() && found->second < tuple.column_count() && !tuple.is_null(found->second);
  }

  // Empty for a null.
  Bytes value(Tuple tuple, std::string_view column) {
    const std::size_t wanted = position(column);
    if (wanted >= tuple.column_count() || tuple.is_null(wanted)) return {};
    ValueWalker walker(tuple.values());
    for (std::size_t i = 0; i < wanted; ++i) {
      if (!tuple.is_null(i)) walker.next(columns_[i].storage);
    }
    const Bytes bytes = walker.next(columns_[wanted].storage);
    if (columns_[wanted].is_name) return bytes.first(std::min(as_text(bytes).find('\0'), bytes.size()));
    if (columns_[wanted].storage.length != -1) return bytes;
    return is_toast_pointer(bytes) ? large_value(parse_toast_pointer(bytes)) : varlena_payload(bytes, room_);
  }

  template <class T>
  T fixed(Bytes bytes, std::string_view column) const {
    if (bytes.empty()) return {};
    if (bytes.size() != sizeof(T))
      throw Error(
          fmt::format("{}.{} has {} bytes where {} are expected", name_, column, bytes.size(), sizeof(T)),
          kUnsoundCatalog);
    return load<T>(bytes.data());
  }

  template <class T>
  std::vector<T> fixed_array(Tuple tuple, std::string_view column) {
    std::vector<T> values;
    const Bytes bytes = value(tuple, column);
    if (bytes.empty()) return values;
    ArrayReader array(Storage{sizeof(T), sizeof(T)}, bytes);
    for (std::size_t i = 0; i < array.size(); ++i) values.push_back(fixed<T>(array.next().bytes, column));
    return values;
  }

 private:
  struct Slot {
    Storage storage;
    bool is_name;
  };

  std::size_t position(std::string_view column) const {
    const auto found = positions_.find(column);
    if (found == positions_.end())
      throw Error(fmt::format("the backup's {} has no column {}", name_, column), kUnsoundCatalog);
    return found->second;
  }

  void read(const RelFile& file, const std::function<void(Bytes)>& take) {
    const RelationPages pages(catalogs_.pages(), file);
    pages.require_whole(name_);
    pages.for_each_tuple([&](DiskTuple tuple) { take(room_.copy(tuple.logged())); });
  }

  Bytes large_value(const ToastPointer& pointer) {
    if (toast_) {
      read(*toast_, [this](Bytes tuple) {
        if (const auto chunk = parse_toast_chunk(tuple)) chunks_[chunk->value].push_back(*chunk);
      });
      toast_.reset();
    }
    const std::vector<ToastChunk>& chunks = chunks_[pointer.value];
    if (pointer.stored_size <= chunks.size() * ToastChunk::kFullSize) {
      const std::span stored(room_.allocate(pointer.stored_size), pointer.stored_size);
      ToastAssembly assembly(stored);
      for (const ToastChunk& chunk : chunks) assembly.add(chunk.sequence, chunk.data);
      if (assembly.is_whole()) return pointer.compressed() ? inflate_value(stored, room_) : Bytes(stored);
    }
    throw Error(fmt::format("the TOAST table of {} lacks part of value {}", name_, raw(pointer.value)),
                kUnsoundCatalog);
  }

  SystemCatalogs& catalogs_;
  std::string_view name_;
  std::vector<Slot> columns_;
  std::unordered_map<std::string_view, std::size_t> positions_;
  Arena room_;
  std::vector<SystemRow> rows_;
  const std::vector<SystemRow> no_rows_;
  std::map<std::size_t, std::unordered_map<Oid, std::vector<SystemRow>>> indexes_;
  std::optional<RelFile> toast_;  // until it is read
  std::unordered_map<Oid, std::vector<ToastChunk>> chunks_;
};

bool SystemRow::has(std::string_view column) const { return table_->has(Tuple(tuple_), column); }

std::string_view SystemRow::stored(std::string_view column) const {
  return as_text(table_->value(Tuple(tuple_), column));
}

Oid SystemRow::oid(std::string_view column) const {
  return table_->fixed<Oid>(to_bytes(stored(column)), column);
}

std::int64_t SystemRow::number(std::string_view column) const {
  const Bytes bytes = to_bytes(stored(column));
  if (bytes.size() == 2) return load<std::int16_t>(bytes.data());
  if (bytes.size() == 4) return load<std::int32_t>(bytes.data());
  return table_->fixed<std::int64_t>(bytes, column);
}

float SystemRow::real(std::string_view column) const {
  return table_->fixed<float>(to_bytes(stored(column)), column);
}

char SystemRow::letter(std::string_view column) const {
  return table_->fixed<char>(to_bytes(stored(column)), column);
}

std::string SystemRow::text(std::string_view column) const { return table_->text(stored(column)); }

std::vector<std::int16_t> SystemRow::numbers(std::string_view column) const {
  return table_->fixed_array<std::int16_t>(Tuple(tuple_), column);
}

std::vector<char> SystemRow::letters(std::string_view column) const {
  return table_->fixed_array<char>(Tuple(tuple_), column);
}

std::vector<Oid> SystemRow::oids(std::string_view column) const {
  return table_->fixed_array<Oid>(Tuple(tuple_), column);
}

std::vector<std::string> SystemRow::texts(std::string_view column) const {
  std::vector<std::string> values;
  if (!has(column)) return values;
  ArrayReader array(Storage{-1, 4}, to_bytes(stored(column)));
  for (std::size_t i = 0; i < array.size(); ++i) values.push_back(table_->text(as_text(array.next().bytes)));
  return values;
}

SystemCatalogs::SystemCatalogs(PageSource& pages, const Catalog& catalog)
    : pages_(pages), catalog_(catalog), encoding_(find_encoding(catalog.database.encoding)) {
  for (const auto& [key, relation] : catalog.all<ClassRow>()) {
    if (relation.schema == kCatalogSchema && relation.kind == 'r')
      relations_.emplace(relation.name, &relation);
  }
  std::vector<RelFile> files;
  for (const std::string_view name : kUsualCatalogs) {
    const auto found = relations_.find(name);
    if (found == relations_.end()) continue;
    files.push_back(file_of(*found->second));
    if (const auto* toast = catalog.find<ClassRow>(found->second->toast)) files.push_back(file_of(*toast));
  }
  announce_reading(pages, files);
}

SystemCatalogs::~SystemCatalogs() = default;

RelFile SystemCatalogs::file_of(const ClassRow& relation) const {
  return locate_catalog(pages_, catalog_, relation);
}

const ClassRow& SystemCatalogs::relation_named(std::string_view name) const {
  const auto found = relations_.find(name);
  if (found == relations_.end())
    throw Error(fmt::format("the backup's pg_class lacks the catalog {}", name), kUnsoundCatalog);
  return *found->second;
}

std::string SystemCatalogs::text(std::string_view stored) {
  std::string text = to_utf8(*encoding_, stored);
  if (Buffer unused; text != stored && encoding_->convert(stored, unused) < stored.size())
    escaped_texts_.insert(text);
  return text;
}

std::size_t SystemCatalogs::count(std::string_view table) {
  std::size_t rows = 0;
  RelationPages(pages_, file_of(relation_named(table))).for_each_tuple([&](DiskTuple) { ++rows; });
  return rows;
}

SystemTable& SystemCatalogs::open(std::string_view name) {
  if (const auto opened = tables_.find(name); opened != tables_.end()) return *opened->second;
  const ClassRow& relation = relation_named(name);
  const auto* const toast = catalog_.find<ClassRow>(relation.toast);
  auto table = std::make_unique<SystemTable>(
      *this, relation, file_of(relation), toast != nullptr ? std::optional(file_of(*toast)) : std::nullopt);
  return *tables_.emplace(relation.name, std::move(table)).first->second;
}

const std::vector<SystemRow>& SystemCatalogs::all(std::string_view table) { return open(table).rows(); }

const std::vector<SystemRow>& SystemCatalogs::where(std::string_view table, std::string_view column,
                                                    Oid value) {
  return open(table).where(column, value);
}

const SystemRow* SystemCatalogs::find(std::string_view table, Oid value, std::string_view column) {
  const std::vector<SystemRow>& rows = where(table, column, value);
  return rows.empty() ? nullptr : &rows.front();
}

const SystemRow& SystemCatalogs::get(std::string_view table, Oid value, std::string_view column) {
  if (const SystemRow* const row = find(table, value, column)) return *row;
  throw Error(fmt::format("the backup's {} has no row whose {} is {}", table, column, raw(value)),
              kUnsoundCatalog);
}

}  // namespace walsift
