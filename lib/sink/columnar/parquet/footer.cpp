#include "sink/columnar/parquet/footer.h"

#include <algorithm>

#include "base/cursor.h"
#include "base/error.h"
#include "base/varint.h"
#include "sink/columnar/parquet/file_schema.h"

namespace walsift::parquet {
namespace {

// A value of Thrift's compact protocol, of the kinds that `Thrift` writes.
struct ThriftValue {
  int id = 0;  // as a field of a struct
  std::int64_t number = 0;
  std::string_view text;
  std::vector<ThriftValue> parts;  // a struct's fields, or a list's elements

  const ThriftValue* find(int wanted) const {
    const auto found = std::ranges::find(parts, wanted, &ThriftValue::id);
    return found == parts.end() ? nullptr : &*found;
  }
  const ThriftValue& at(int wanted) const {
    if (const ThriftValue* const found = find(wanted)) return *found;
    throw Error("its footer lacks a field");
  }
  std::size_t size_at(int wanted) const { return static_cast<std::size_t>(at(wanted).number); }
  bool operator==(const ThriftValue&) const = default;
};

ThriftValue read_thrift(ByteCursor& in, Thrift::Kind kind, int depth) {
  using enum Thrift::Kind;
  constexpr int kMaxDepth = 10;
  if (depth > kMaxDepth) throw Error("its footer is nested too deeply");
  const auto header = [&] { return in.read<std::uint8_t>("a header in the footer"); };
  ThriftValue value;
  switch (kind) {
    case kTrue: return {.number = 1};
    case kFalse: return {};
    case kByte: return {.number = header()};
    case kI32:
    case kI64: {
      const std::uint64_t folded = read_varint(in, "its footer");
      return {.number = static_cast<std::int64_t>(folded >> 1 ^ (0 - (folded & 1)))};
    }
    case kBinary: return {.text = as_text(in.take(read_varint(in, "its footer"), "a string of the footer"))};
    case kList: {
      const std::uint8_t first = header();
      const std::uint64_t size = first >= 0xF0 ? read_varint(in, "its footer") : std::uint64_t{first} >> 4;
      if (size > in.rest().size()) throw Error("its footer has a list that is too long");
      for (std::uint64_t i = 0; i < size; ++i)
        value.parts.push_back(read_thrift(in, static_cast<Thrift::Kind>(first & 15), depth + 1));
      return value;
    }
    case kStruct:
      for (int id = 0, next = header(); next != 0; next = header()) {
        value.parts.push_back(read_thrift(in, static_cast<Thrift::Kind>(next & 15), depth + 1));
        value.parts.back().id = id += next >> 4;
      }
      return value;
  }
  throw Error("its footer has a value of an unknown kind");
}

ThriftValue read_file_metadata(Bytes bytes) {
  ByteCursor in(bytes);
  return read_thrift(in, Thrift::Kind::kStruct, 0);
}

// Files of the first release have none.
ThriftValue schema_without_ids(const ThriftValue& metadata) {
  ThriftValue schema = metadata.at(2);
  for (ThriftValue& element : schema.parts)
    std::erase_if(element.parts, [](const ThriftValue& field) { return field.id == 9; });
  return schema;
}

void check_schema(const ThriftValue& metadata, std::span<const Field> fields) {
  Buffer expected;
  Thrift out(expected);
  out.struct_element([&] { write_schema(out, 2, fields); });
  if (schema_without_ids(metadata) != schema_without_ids(read_file_metadata(expected.bytes())))
    throw Error("it has other columns than the manifest says");
}

Chunk::Page read_column(const ThriftValue& column, Bytes file, Buffer& pages) {
  const ThriftValue& statistics = column.at(12);
  Chunk::Page page{.offset = pages.size(),
                   .size = column.size_at(7),
                   .inflated_size = column.size_at(6),
                   .values = column.size_at(5),
                   .nulls = statistics.size_at(3)};
  if (statistics.find(5) != nullptr) {
    page.max = statistics.at(5).text;
    page.min = statistics.at(6).text;
    page.max_exact = statistics.at(7).number != 0;
    page.min_exact = statistics.at(8).number != 0;
  } else {
    page.unordered = page.values > page.nulls;
  }
  ByteCursor in(file);
  in.skip(column.size_at(9), "what comes before a column");
  pages.append(in.take(page.size, "a column"));
  return page;
}

}  // namespace

std::vector<Chunk> split(std::span<const Field> fields, Bytes file) {
  constexpr std::size_t kEndingSize = 8;
  const std::size_t end = file.size() - std::min(file.size(), kEndingSize);
  const std::size_t size = read_at<std::uint32_t>(file, end, "the size of the footer");
  if (size > end) throw Error("its footer is larger than the file");
  const ThriftValue metadata = read_file_metadata(file.subspan(end - size, size));
  check_schema(metadata, fields);
  std::vector<Chunk> chunks;
  for (const ThriftValue& group : metadata.at(4).parts) {
    Chunk& chunk = chunks.emplace_back(Chunk{.rows = group.size_at(3)});
    for (const ThriftValue& column : group.at(1).parts)
      chunk.pages.push_back(read_column(column.at(3), file, chunk.bytes));
    if (chunk.pages.size() != leaves_of(fields).size()) throw Error("a row group lacks columns");
  }
  return chunks;
}

}  // namespace walsift::parquet
