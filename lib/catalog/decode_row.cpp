#include "catalog/decode_row.h"

#include "base/cursor.h"
#include "pg/page/tuple.h"

namespace walsift {
namespace {

constexpr std::size_t kNameSize = 64;

class FieldDecoder {
 public:
  FieldDecoder(Bytes tuple, int major) : tuple_(tuple), major_(major) {}

  template <class T>
  void operator()(const char* name, T& value, At at) const {
    if (at.in(major_) == At::kAbsent) return;
    ByteCursor in(tuple_.values());
    in.skip(static_cast<std::size_t>(at.in(major_)), name);
    read(in, name, value);
  }

 private:
  template <class T>
  static void read(ByteCursor& in, const char* name, T& value) {
    value = in.read<T>(name);
  }

  static void read(ByteCursor& in, const char* name, bool& value) {
    value = in.read<std::uint8_t>(name) != 0;
  }

  static void read(ByteCursor& in, const char* name, std::string& value) {
    const std::string_view padded = as_text(in.take(kNameSize, name));
    value = padded.substr(0, padded.find('\0'));
  }

  // int2vector, oidvector:  | size | ndim | data offset | element type | count | lower bound | elements
  template <class T>
  static void read(ByteCursor& in, const char* name, std::vector<T>& values) {
    in.skip(16, name);
    const auto count = in.read<std::uint32_t>(name);
    in.skip(4, name);
    for (std::uint32_t i = 0; i < count; ++i) values.push_back(in.read<T>(name));
  }

  // | 1 byte: size | ndim | data offset | element type | count | lower bound | element
  static void read(ByteCursor& in, const char* name, OnlyColumn& column) {
    constexpr std::size_t kSize = 23;
    if (in.rest().size() < kSize || in.rest().front() != (kSize << 1 | 1)) return;
    in.skip(kSize - sizeof(column.number), name);
    column.number = in.read<std::int16_t>(name);
  }

  void read(ByteCursor& /*in*/, const char* /*name*/, IsSet& last) const {
    last.value = tuple_.column_count() > 0 && !tuple_.is_null(tuple_.column_count() - 1);
  }

  void read(ByteCursor& in, const char* /*name*/, MissingValue& value) const {
    const auto last = static_cast<std::size_t>(AttributeRow::kColumnCount.in(major_)-1);
    if (tuple_.column_count() <= last || tuple_.is_null(last)) return;
    ValueWalker walker(tuple_.values());
    walker.next({.length = static_cast<std::int16_t>(in.position()), .alignment = 1});
    // aclitem, and so attacl, is 8-aligned from 16 on.
    const std::array<Storage, 4> tail = {
        {{2, 2}, {-1, static_cast<std::uint8_t>(At(4).from(16, 8).in(major_))}, {-1, 4}, {-1, 4}}};
    for (auto back = static_cast<std::size_t>(AttributeRow::kTailColumns.in(major_)-1); back > 0; --back) {
      if (!tuple_.is_null(last - back)) walker.next(tail.at(tail.size() - back));
    }
    Arena scratch;
    value = {MissingValue::Form::kStoredArray,
             std::string(as_text(varlena_payload(walker.next({-1, 8}), scratch)))};
  }

  Tuple tuple_;
  int major_;
};

}  // namespace

CatalogRow decode_catalog_row(Oid catalog, Bytes tuple, int major) {
  CatalogRow result;
  for_each_catalog([&]<class Row>(Row row) {
    if (Row::kOid != catalog) return;
    Row::fields(row, FieldDecoder(tuple, major));
    result = std::move(row);
  });
  return result;
}

CatalogChange decode_catalog_change(Oid catalog, Bytes before, Bytes after, int major) {
  CatalogChange change;
  if (!before.empty()) change.before = decode_catalog_row(catalog, before, major);
  if (!after.empty()) change.after = decode_catalog_row(catalog, after, major);
  return change;
}

Oid mapped_catalog_of(Bytes tuple, int major) {
  const auto count = static_cast<int>(Tuple(tuple).column_count());
  if (count == ClassRow::kColumnCount.in(major)) return ClassRow::kOid;
  if (count == AttributeRow::kColumnCount.in(major)) return AttributeRow::kOid;
  if (count == FunctionRow::kColumnCount.in(major)) return FunctionRow::kOid;
  return count == TypeRow::kColumnCount.in(major) ? TypeRow::kOid : Oid{};
}

}  // namespace walsift
