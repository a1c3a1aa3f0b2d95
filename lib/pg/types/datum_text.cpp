#include <fmt/core.h>

#include "base/digits.h"
#include "pg/time.h"
#include "pg/types/encoding.h"
#include "pg/types/floats.h"
#include "pg/types/jsonb.h"
#include "pg/types/numeric.h"
#include "pg/types/postgis.h"
#include "pg/types/printers.h"

namespace walsift {
namespace {

void print_text(const Type& type, std::string_view text, Buffer& out) {
  Buffer scratch;
  out.append(as_utf8(type, text, scratch));
}

// A `name` is padded with zeros.
void print_name(const Type& type, Bytes datum, Buffer& out) {
  print_text(type, as_text(datum).substr(0, as_text(datum).find('\0')), out);
}

void print_char(const Type& type, Bytes datum, Buffer& out) {
  constexpr int kFirstMajorWithOctal = 15;
  const auto byte = whole<std::uint8_t>(type, datum);
  if (byte >= 0x80 && type.major >= kFirstMajorWithOctal) {
    out.append(fmt::format("\\{:o}", byte));
  } else {
    print_name(type, datum, out);
  }
}

void print_bytes(Bytes datum, Buffer& out) {
  out.append("\\x");
  append_hex(out, datum);
}

void print_uuid(const Type& type, Bytes datum, Buffer& out) {
  require_size(type, datum, 16);
  out.advance_to(write_uuid(out.prepare_text(kUuidSize), datum.data()));
}

void print_enum(const Type& type, Bytes datum, Buffer& out) {
  const auto oid = whole<Oid>(type, datum);
  const auto label = type.labels.find(oid);
  if (label == type.labels.end()) {
    throw Error(fmt::format("the enum {} has no label with the oid {}", type.name, raw(oid)),
                "Use a snapshot with unbroken WAL between it and the range.");
  }
  out.append(label->second);
}

// | count of bits | the bits, highest first |
void print_bits(const Type& type, Bytes datum, Buffer& out) {
  const std::size_t count = read_at<std::uint32_t>(datum, 0, "count of bits");
  require_size(type, datum, 4 + (count + 7) / 8);
  for (std::size_t i = 0; i < count; ++i) out.append((datum[4 + i / 8] << (i % 8) & 0x80) != 0 ? '1' : '0');
}

// | upper half of the block | lower half | offset |
void print_tid(const Type& type, Bytes datum, Buffer& out) {
  const auto parts = whole<std::array<std::uint16_t, 3>>(type, datum);
  out.append('(');
  append_integer(out, std::uint32_t{parts[0]} << 16 | parts[1]);
  out.append(',');
  append_integer(out, parts[2]);
  out.append(')');
}

// | count | xmin | xmax | the xids in progress |
void print_snapshot(const Type& type, Bytes datum, Buffer& out) {
  ByteCursor in(datum);
  const std::size_t count = in.read<std::uint32_t>("count of xids");
  require_size(type, in.rest(), 8 * (2 + count));
  for (std::size_t i = 0; i < 2 + count; ++i) {
    if (i > 2) out.append(',');
    append_integer(out, in.read<std::uint64_t>("xid"));
    if (i < 2) out.append(':');
  }
}

void print_unsigned(const Type& type, Bytes datum, Buffer& out) {
  const bool wide = type.storage.length == 8;
  append_integer(out, wide ? whole<std::uint64_t>(type, datum) : whole<std::uint32_t>(type, datum));
}

void print_position(const Type& type, Bytes datum, Buffer& out) {
  constexpr int kFirstMajorWithZeros = 19;
  const auto lsn = whole<std::uint64_t>(type, datum);
  out.append(
      fmt::format("{:X}/{:0{}X}", lsn >> 32, lsn & UINT32_MAX, type.major >= kFirstMajorWithZeros ? 8 : 1));
}

void print_unless_stored(const Type& type, Bytes datum, const DatumStyle& style, Buffer& out) {
  if (style.form == DatumStyle::Form::kStored) return print_bytes(datum, out);
  if (type.kind == TypeKind::kAclItem) return print_acl_item(type, datum, style, out);
  append_spatial_text(datum, out);
}

template <class T>
void print_with(char* (*write)(char*, T), const Type& type, Bytes datum, Buffer& out) {
  out.advance_to(write(out.prepare_text(kMaxTimeSize), whole<T>(type, datum)));
}

}  // namespace

void throw_malformed(std::string_view type_name) {
  throw Error(fmt::format("a value of type {} is malformed", type_name),
              "Check that the catalog comes from the cluster and database that wrote this WAL.");
}

void append_quoted(Buffer& out, std::string_view text, char quote, Escape escape) {
  // Each level of nesting can double the text. PostgreSQL cannot print more than this either.
  if (text.size() >= std::size_t{1} << 30) throw UnprintableValue("its text exceeds 1 GB");
  char* to = out.prepare_text(2 * text.size() + 2);
  *to++ = quote;
  for (const char c : text) {
    if (c == quote || c == '\\') *to++ = escape == Escape::kByDoubling ? c : '\\';
    *to++ = c;
  }
  *to++ = quote;
  out.advance_to(to);
}

void append_datum_text(const Type& type, Bytes datum, Buffer& out, const DatumStyle& style) {
  using enum TypeKind;
  switch (type.kind) {
    case kOpaque:
    case kBytea: print_bytes(datum, out); break;
    case kBool: out.append(whole<std::uint8_t>(type, datum) != 0 ? 't' : 'f'); break;
    case kInt2: append_integer(out, whole<std::int16_t>(type, datum)); break;
    case kInt4: append_integer(out, whole<std::int32_t>(type, datum)); break;
    case kInt8: append_integer(out, whole<std::int64_t>(type, datum)); break;
    case kOid:
    case kCounter: print_unsigned(type, datum, out); break;
    case kFloat4: append_float(out, whole<float>(type, datum)); break;
    case kFloat8: append_float(out, whole<double>(type, datum)); break;
    case kNumeric: Numeric(datum).append_text(out); break;
    case kMoney: append_money(whole<std::int64_t>(type, datum), type.money, out); break;
    case kText:
    case kJson: print_text(type, as_text(datum), out); break;
    case kName: print_name(type, datum, out); break;
    case kChar: print_char(type, datum, out); break;
    case kUuid: print_uuid(type, datum, out); break;
    case kBit: print_bits(type, datum, out); break;
    case kDate: print_with(write_date, type, datum, out); break;
    case kTimestamp: print_with(write_timestamp, type, datum, out); break;
    case kTimestampTz: print_with(write_timestamptz, type, datum, out); break;
    case kTime: print_time(type, datum, out); break;
    case kTimeTz: print_timetz(type, datum, out); break;
    case kInterval: print_interval(type, datum, out); break;
    case kJsonb: append_jsonb_text(type, jsonb_root(datum), out); break;
    case kJsonPath: print_jsonpath(type, datum, out); break;
    case kXml: print_xml(type, datum, out); break;
    case kEnum: print_enum(type, datum, out); break;
    case kArray: print_array(type, datum, style, out); break;
    case kOidVector: print_oid_vector(type, datum, out); break;
    case kComposite: print_composite(type, datum, style, out); break;
    case kRange: print_range(type, datum, style, out); break;
    case kMultirange: print_multirange(type, datum, style, out); break;
    case kInet:
    case kCidr: print_network_address(type, datum, out); break;
    case kMacAddress: print_mac_address(type, datum, out); break;
    case kPoint:
    case kLine:
    case kSegment:
    case kBox:
    case kPath:
    case kPolygon:
    case kCircle: print_shape(type, datum, out); break;
    case kTsVector: print_tsvector(type, datum, out); break;
    case kTsQuery: print_tsquery(type, datum, out); break;
    case kLsn: print_position(type, datum, out); break;
    case kTid: print_tid(type, datum, out); break;
    case kSnapshot: print_snapshot(type, datum, out); break;
    case kHstore: print_hstore(type, datum, out); break;
    case kLtree: print_ltree(type, datum, out); break;
    case kVector: print_vector(type, datum, out); break;
    case kSparseVector: print_sparse_vector(type, datum, out); break;
    case kReference: print_reference(type, datum, style, out); break;
    case kAclItem:
    case kGeometry:
    case kGeography: print_unless_stored(type, datum, style, out); break;
  }
}

}  // namespace walsift
