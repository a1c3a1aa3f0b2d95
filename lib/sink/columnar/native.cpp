#include "sink/columnar/native.h"

#include <fmt/core.h>

#include "sink/columnar/compressor.h"

namespace walsift {
namespace {

std::string scalar_type(const ColumnType& type) {
  switch (type.scalar) {
    case Scalar::kBool: return "Bool";
    case Scalar::kInt16: return "Int16";
    case Scalar::kInt32: return "Int32";
    case Scalar::kInt64: return "Int64";
    case Scalar::kUInt32: return "UInt32";
    case Scalar::kUInt64: return "UInt64";
    case Scalar::kFloat32: return "Float32";
    case Scalar::kFloat64: return "Float64";
    case Scalar::kDecimal: return fmt::format("Decimal({}, {})", type.precision, type.scale);
    case Scalar::kDate: return "Date32";
    case Scalar::kTimestamp:
    case Scalar::kTimestampTz: return "DateTime64(6, 'UTC')";
    case Scalar::kUuid: return "UUID";
    case Scalar::kText:
    case Scalar::kBinary: break;
  }
  return "String";
}

Chunk encode(std::span<const Field> fields, const Block& block) {
  const auto compressor = Compressor::borrow();
  append_native_block(fields, block, compressor->input());
  Chunk chunk{.rows = block.rows};
  chunk.bytes.append(compressor->compress());
  return chunk;
}

class Concatenation final : public ChunkJoiner {
 public:
  explicit Concatenation(WriteBytes write) : write_(std::move(write)) {}

  void add_group(std::span<const Chunk> chunks) override {
    for (const Chunk& chunk : chunks) write_(chunk.bytes.bytes());
  }

 private:
  WriteBytes write_;
};

std::unique_ptr<ChunkJoiner> join(std::span<const Field> /*fields*/, WriteBytes write) {
  return std::make_unique<Concatenation>(std::move(write));
}

}  // namespace

void append_native_block(std::span<const Field> fields, const Block& block, Buffer& out) {
  append_varint(out, fields.size());
  append_varint(out, block.rows);
  for (std::size_t i = 0; i < fields.size(); ++i) {
    append_string(out, fields[i].name);
    append_string(out, clickhouse_type(fields[i].type));
    const ColumnData& data = block.columns[i];
    for (const Buffer* stream : {&data.ends, &data.keys, &data.nulls, &data.values})
      out.append(stream->bytes());
  }
}

const FileFormat& native_format() {
  static constexpr FileFormat kFormat{"native", ".native.zst", Audience::kClickHouse, encode, join};
  return kFormat;
}

std::string clickhouse_type(const ColumnType& type) {
  std::string value = type.nullable ? "Nullable(" + scalar_type(type) + ")" : scalar_type(type);
  if (type.shape == Shape::kSingle) return value;
  return (type.shape == Shape::kArray ? "Array(" : "Map(String, ") + value + ")";
}

std::string stored_type(const Field& field) {
  std::string type = field.stored_as.empty() ? clickhouse_type(field.type) : field.stored_as;
  if (!field.low_cardinality) return type;
  constexpr std::string_view kArray = "Array(";
  return type.insert(field.type.shape == Shape::kArray ? kArray.size() : 0, "LowCardinality(") + ")";
}

}  // namespace walsift
