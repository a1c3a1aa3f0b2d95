// The layouts of the catalog rows that describe tables.
#pragma once

#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "catalog/name_rows.h"
#include "catalog/row_layout.h"
#include "redo/database_location.h"

// The rows of PostgreSQL's catalogs, cut down to the columns that shape a table. Each lists its columns once,
// in `fields`, and the snapshot's queries, its JSON and the decoding of catalog tuples all follow that list.
// Columns that PostgreSQL overwrites in place (statistics, hints, index states) must stay out of it.

namespace walsift {

struct ClassRow : RowOrigin {
  static constexpr const char* kName = "pg_class";
  static constexpr Oid kOid{1259};
  static constexpr At kColumnCount = At(33).from(18, 34);

  Oid oid{};
  std::string name;
  Oid schema{};
  Oid row_type{};
  Oid access_method{};
  Oid file_number{};  // 0 where the relation map holds it, or there is no file
  Oid tablespace{};
  Oid toast{};
  char persistence = 0;
  char kind = 0;
  bool is_partition = false;
  Oid rewrites{};                 // the table that this transient one will replace
  char replica_identity = 0;      // 0 in a snapshot from before it was saved
  bool may_have_children = true;  // it stays set after the last has gone, until ANALYZE

  RowKey key() const { return {oid}; }
  LocalFile file() const { return {tablespace, file_number}; }
  static void fields(auto& row, auto&& field) {
    field("oid", row.oid, At(0));
    field("relname", row.name, At(4));
    field("relnamespace", row.schema, At(68));
    field("reltype", row.row_type, At(72));
    field("relam", row.access_method, At(84));
    field("relfilenode", row.file_number, At(88));
    field("reltablespace", row.tablespace, At(92));
    field("reltoastrelid", row.toast, At(108).from(18, 112));
    field("relpersistence", row.persistence, At(114).from(18, 118));
    field("relkind", row.kind, At(115).from(18, 119));
    field("relispartition", row.is_partition, At(127).from(18, 131));
    field("relrewrite", row.rewrites, At(128).from(18, 132));
    field("relreplident", row.replica_identity, At(126).from(18, 130).added());
    field("relhassubclass", row.may_have_children, At(122).from(18, 126).added());
  }
};

// attmissingval: an array of one element. SQL shows it only as text, and a tuple only as stored.
struct MissingValue {
  enum class Form : std::uint8_t { kNone, kStoredArray, kStoredElement, kPrintedElement };

  Form form = Form::kNone;
  std::string bytes;
};

struct AttributeRow : RowOrigin {
  static constexpr const char* kName = "pg_attribute";
  static constexpr Oid kOid{1249};
  static constexpr At kColumnCount = At(25).from(14, 26).from(18, 25);
  // The columns of variable size: from 17 on attstattarget, then attacl, attoptions, attfdwoptions,
  // attmissingval.
  static constexpr At kTailColumns = At(4).from(17, 5);

  Oid relation{};
  std::string name;
  Oid type{};
  std::int16_t length = 0;
  std::int16_t number = 0;
  std::int32_t typmod = -1;
  char alignment = 0;
  bool not_null = false;
  char identity = 0;
  char generated = 0;
  bool dropped = false;
  Oid collation{};
  MissingValue missing;

  RowKey key() const { return {relation, static_cast<std::uint16_t>(number)}; }
  static void fields(auto& row, auto&& field) {
    field("attrelid", row.relation, At(0));
    field("attname", row.name, At(4));
    field("atttypid", row.type, At(68));
    field("attlen", row.length, At(76).from(16, 72));
    field("attnum", row.number, At(78).from(16, 74));
    field("atttypmod", row.typmod, At(88).from(16, 80).from(18, 76));
    field("attalign", row.alignment, At(94).from(14, 93).from(16, 87).from(18, 83));
    field("attnotnull", row.not_null, At(95).from(14, 96).from(16, 90).from(18, 86));
    field("attidentity", row.identity, At(98).from(14, 99).from(16, 93).from(18, 89));
    field("attgenerated", row.generated, At(99).from(14, 100).from(16, 94).from(18, 90));
    field("attisdropped", row.dropped, At(100).from(14, 101).from(16, 95).from(18, 91));
    field("attcollation", row.collation, At(108).from(16, 104).from(17, 100).from(18, 96));
    field("attmissingval", row.missing,
          At(112).from(16, 108).from(17, 104).from(18, 100));  // where the tail starts
  }
};

struct TypeRow : RowOrigin {
  static constexpr const char* kName = "pg_type";
  static constexpr Oid kOid{1247};
  static constexpr At kColumnCount = At(31).from(14, 32);

  Oid oid{};
  std::string name;
  Oid schema{};
  std::int16_t length = 0;
  char kind = 0;
  char delimiter = ',';
  Oid relation{};
  Oid element{};
  char alignment = 0;
  Oid base{};
  std::int32_t typmod = -1;

  RowKey key() const { return {oid}; }
  static void fields(auto& row, auto&& field) {
    field("oid", row.oid, At(0));
    field("typname", row.name, At(4));
    field("typnamespace", row.schema, At(68));
    field("typlen", row.length, At(76));
    field("typtype", row.kind, At(79));
    field("typdelim", row.delimiter, At(83));
    field("typrelid", row.relation, At(84));
    field("typelem", row.element, At(88).from(14, 92));
    field("typalign", row.alignment, At(124).from(14, 128));
    field("typbasetype", row.base, At(128).from(14, 132));
    field("typtypmod", row.typmod, At(132).from(14, 136));
  }
};

struct NamespaceRow : RowOrigin {
  static constexpr const char* kName = "pg_namespace";
  static constexpr Oid kOid{2615};

  Oid oid{};
  std::string name;

  RowKey key() const { return {oid}; }
  static void fields(auto& row, auto&& field) {
    field("oid", row.oid, At(0));
    field("nspname", row.name, At(4));
  }
};

struct EnumRow : RowOrigin {
  static constexpr const char* kName = "pg_enum";
  static constexpr Oid kOid{3501};

  Oid oid{};
  Oid type{};
  std::string label;

  RowKey key() const { return {type, raw(oid)}; }
  static void fields(auto& row, auto&& field) {
    field("oid", row.oid, At(0));
    field("enumtypid", row.type, At(4));
    field("enumlabel", row.label, At(12));
  }
};

// Whether the last column of a catalog is not NULL.
struct IsSet {
  bool value = false;
};

struct IndexRow : RowOrigin {
  static constexpr const char* kName = "pg_index";
  static constexpr Oid kOid{2610};

  Oid index{};
  Oid relation{};
  std::int16_t key_count = 0;  // the other columns are INCLUDEd
  bool primary = false;
  bool immediate = false;
  bool replica_identity = false;
  std::vector<std::int16_t> columns;
  bool unique = false, valid = false;
  IsSet partial;

  RowKey key() const { return {relation, raw(index)}; }
  static void fields(auto& row, auto&& field) {
    field("indexrelid", row.index, At(0));
    field("indrelid", row.relation, At(4));
    field("indnkeyatts", row.key_count, At(10));
    field("indisprimary", row.primary, At(13).from(15, 14));
    field("indimmediate", row.immediate, At(15).from(15, 16));
    field("indisreplident", row.replica_identity, At(21).from(15, 22));
    field("indkey", row.columns, At(24));
    field("indisunique", row.unique, At(12).added());
    field("indisvalid", row.valid, At(17).from(15, 18).added());
    field("indpred", row.partial, At(0).added());
  }
};

struct InheritsRow : RowOrigin {
  static constexpr const char* kName = "pg_inherits";
  static constexpr Oid kOid{2611};

  Oid child{};
  Oid parent{};

  RowKey key() const { return {child, raw(parent)}; }
  static void fields(auto& row, auto&& field) {
    field("inhrelid", row.child, At(0));
    field("inhparent", row.parent, At(4));
  }
};

struct RangeRow : RowOrigin {
  static constexpr const char* kName = "pg_range";
  static constexpr Oid kOid{3541};

  Oid type{};
  Oid subtype{};
  Oid multirange{};

  RowKey key() const { return {type}; }
  static void fields(auto& row, auto&& field) {
    field("rngtypid", row.type, At(0));
    field("rngsubtype", row.subtype, At(4));
    field("rngmultitypid", row.multirange, At(At::kAbsent).from(14, 8));
  }
};

struct AccessMethodRow : LaterRow {
  static constexpr const char* kName = "pg_am";
  static constexpr Oid kOid{2601};
  static constexpr Oid kHeapHandler{3};

  Oid oid{};
  std::string name;
  Oid handler{};

  RowKey key() const { return {oid}; }
  static void fields(auto& row, auto&& field) {
    field("oid", row.oid, At(0));
    field("amname", row.name, At(4));
    field("amhandler", row.handler, At(68));
  }
};

// Only the triggers are kept with which an extension marks its tables.
struct TriggerRow : LaterRow {
  static constexpr const char* kName = "pg_trigger";
  static constexpr Oid kOid{2620};

  Oid oid{};
  Oid relation{};
  std::string name;
  bool internal = false;

  bool marks_citus_table() const { return internal && name.starts_with("truncate_trigger_"); }
  bool marks_hypertable() const { return name == "ts_insert_blocker"; }

  RowKey key() const { return {relation, raw(oid)}; }
  static void fields(auto& row, auto&& field) {
    field("oid", row.oid, At(0));
    field("tgrelid", row.relation, At(4));
    field("tgname", row.name, At(8).from(13, 12));
    field("tgisinternal", row.internal, At(79).from(13, 83));
  }
};

// The element of an int2[] that has just one; else 0.
struct OnlyColumn {
  std::int16_t number = 0;
};

// From 18 on, a column's NOT NULL is a constraint, and attnotnull is set also while that is NOT VALID. Only
// the valid ones are kept.
struct ConstraintRow : LaterRow {
  static constexpr const char* kName = "pg_constraint";
  static constexpr Oid kOid{2606};

  Oid oid{};
  char kind = 0;
  bool validated = false;
  Oid relation{};
  OnlyColumn column;

  bool rules_out_null() const { return kind == 'n' && validated && relation != Oid{}; }

  RowKey key() const { return {relation, raw(oid)}; }
  static void fields(auto& row, auto&& field) {
    field("oid", row.oid, At(0));
    field("contype", row.kind, At(72));
    field("convalidated", row.validated, At(75).from(18, 76));
    field("conrelid", row.relation, At(76).from(18, 80));
    field("conkey", row.column, At(At::kAbsent).from(18, 108));
  }
};

template <template <class...> class List>
using WithRowTypes = List<ClassRow, AttributeRow, TypeRow, NamespaceRow, EnumRow, IndexRow, InheritsRow,
                          RangeRow, AccessMethodRow, TriggerRow, ConstraintRow, SearchConfigurationRow,
                          SearchDictionaryRow, FunctionRow, OperatorRow, CollationRow>;

using CatalogRow = WithRowTypes<std::variant>;

// Calls `visit` with an empty row of each catalog.
void for_each_catalog(auto&& visit) {
  std::apply([&](auto... rows) { (visit(std::move(rows)), ...); }, WithRowTypes<std::tuple>{});
}

struct CatalogChange {
  std::optional<CatalogRow> before, after;

  const CatalogRow& row() const { return after ? *after : before.value(); }
  CatalogChange reversed() const { return {after, before}; }
  template <class Row>
  const Row* before_as() const {
    return before ? std::get_if<Row>(&*before) : nullptr;
  }
  template <class Row>
  const Row* after_as() const {
    return after ? std::get_if<Row>(&*after) : nullptr;
  }
};

inline constexpr Oid kHeapAccessMethod{2};
// Objects that initdb makes have lower oids.
inline constexpr Oid kFirstUserOid{16384};

}  // namespace walsift
