// Types, and their values as PostgreSQL prints them.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "base/buffer.h"
#include "base/error.h"
#include "pg/ids.h"
#include "pg/page/tuple.h"
#include "pg/types/money.h"

namespace walsift {

// How a type's values are stored and printed.
enum class TypeKind : std::uint8_t {
  kOpaque,  // not known here: printed as hex
  kBool,
  kInt2,
  kInt4,
  kInt8,
  kOid,
  kFloat4,
  kFloat8,
  kNumeric,
  kText,
  kBytea,
  kUuid,
  kDate,
  kTimestamp,
  kTimestampTz,
  kJson,
  kJsonb,
  kArray,
  kEnum,
  kComposite,
  kRange,
  kMultirange,
  kName,
  kChar,  // "char"
  kTime,
  kTimeTz,
  kInterval,
  kMoney,
  kBit,
  kInet,
  kCidr,
  kMacAddress,
  kPoint,
  kLine,
  kSegment,
  kBox,
  kPath,
  kPolygon,
  kCircle,
  kXml,
  kTsVector,
  kTsQuery,
  kJsonPath,
  kLsn,
  kTid,
  kCounter,  // xid, cid, xid8, oid8
  kSnapshot,
  kOidVector,  // also int2vector
  kReference,  // regclass and the like
  kHstore,
  kLtree,
  kVector,  // pgvector's vector and halfvec
  kSparseVector,
  kAclItem,
  kGeometry,  // PostGIS's
  kGeography,
};

inline constexpr Oid kBpcharOid{1042};

// The kind of a base type (typtype 'b') that is not an array: built-in ones by oid, extensions' by name.
// int2vector and oidvector do not count as arrays.
TypeKind base_type_kind(Oid oid, std::string_view name);

// Converts a server encoding to UTF-8. Safe to use from several threads.
class Encoding;
// `id` is pg_database.encoding.
std::shared_ptr<const Encoding> find_encoding(int id);
// For names in the catalog. Bytes that the encoding does not define are spelt \xHH.
std::string to_utf8(const Encoding& encoding, std::string_view text);

// The names of a database's objects at one moment. Safe to use from several threads.
class ObjectDirectory {
 public:
  virtual ~ObjectDirectory() = default;

  // What a value of a reg* type prints as, if the object is known. Unless `qualified`, the schemas of the
  // default search path are left out.
  virtual std::optional<std::string> name(Oid reference_type, Oid object, bool qualified) const = 0;
};

// A type with all that its values need in order to be printed. A domain is a copy of its base type under
// its own oid and name. Immutable once built; names and labels are UTF-8.
struct Type {
  struct Field {
    std::string name;
    Storage storage;
    std::shared_ptr<const Type> type;  // null for a dropped field
  };

  Oid oid{};
  Oid base_oid{};  // differs from `oid` for a domain
  std::string schema;
  std::string name;  // typname
  TypeKind kind = TypeKind::kOpaque;
  Storage storage;
  char delimiter = ',';
  std::int32_t typmod = -1;  // a domain's
  int major = 0;             // of the server, since a few output formats changed
  MoneyFormat money;
  std::shared_ptr<const Encoding> encoding;
  std::shared_ptr<const Type> element;  // of an array; a range's subtype; a multirange's range type
  std::vector<Field> fields;            // of a composite
  std::map<Oid, std::string> labels;    // of an enum; for aclitem, the names of the roles
  std::shared_ptr<const ObjectDirectory> objects;  // of a reg* type whose objects the catalog names
};

// How to print the values that have more than one right text.
struct DatumStyle {
  enum class Form : std::uint8_t {
    kShown,    // as the server does
    kScript,   // for a server to read, whatever its search path
    kLasting,  // objects and roles by oid, so that a copy stays right when they are renamed
    kStored,   // as kLasting, but geometry, geography and aclitem as their stored bytes
  };

  Form form = Form::kShown;
  // For kScript. An object goes by its name if `exists` says that the reader will have it, else by its oid.
  std::function<bool(Oid)> exists;
  std::function<void()> gave_oid;

  static const DatumStyle kShown, kScript, kLasting, kStored;
};

// A column's value in one row.
struct Value {
  enum class State : std::uint8_t {
    kNull,
    kUnknown,
    kStored,   // as on disk; a varlena without its header, inflated and out of TOAST
    kPrinted,  // PostgreSQL's text: a column default from a snapshot that `parse_datum` cannot turn back
  };

  State state = State::kNull;
  Bytes bytes;
};

// A value that is well-formed but has no known text, such as Latin-1 bytes in an SQL_ASCII database.
class UnprintableValue : public Error {
 public:
  using Error::Error;
};

// Appends what PostgreSQL prints for a stored value, in UTF-8. Throws UnprintableValue, or an Error on
// malformed bytes; part of the text may then have been appended.
void append_datum_text(const Type& type, Bytes datum, Buffer& out,
                       const DatumStyle& style = DatumStyle::kShown);

// The same for a value that is stored or printed.
inline void append_value_text(const Type& type, const Value& value, Buffer& out,
                              const DatumStyle& style = DatumStyle::kShown) {
  if (value.state == Value::State::kStored) {
    append_datum_text(type, value.bytes, out, style);
  } else {
    out.append(value.bytes);
  }
}

// The stored form of a value from the text that PostgreSQL prints. Covers every kind that exports give a
// typed column, enums, json, jsonb, time, geometry, and arrays of these; nothing for other kinds or for bad
// text.
std::optional<std::string> parse_datum(const Type& type, std::string_view text);

// As format_type() prints it: "numeric(12,2)", "timestamp with time zone", "text[]".
std::string type_name(const Type& type, std::int32_t typmod);

// The first type within `type` that is printed as hex or as an oid, not as PostgreSQL would; or null.
const Type* find_opaque(const Type& type);

// The first type of that kind within `type`; or null.
const Type* find_kind(const Type& type, TypeKind kind);

bool holds_money(const Type& type);

}  // namespace walsift
