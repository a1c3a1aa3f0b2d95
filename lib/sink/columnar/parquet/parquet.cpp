#include "sink/columnar/parquet/parquet.h"

#include "sink/columnar/parquet/data_page.h"
#include "sink/columnar/parquet/footer.h"
#include "sink/columnar/parquet/geo_metadata.h"

namespace walsift {
namespace parquet {
namespace {

constexpr std::string_view kMagic = "PAR1";

struct RowGroup {
  std::size_t rows = 0;
  std::vector<Chunk::Page> columns;  // each the sum of its pages
};

Chunk encode(std::span<const Field> fields, const Block& block) {
  const auto compressor = Compressor::borrow();
  Buffer& pages = compressor->collected();
  Chunk chunk{.rows = block.rows};
  for (const Leaf& leaf : leaves_of(fields)) {
    chunk.pages.push_back(append_page(pages, *compressor, leaf, block.columns[leaf.field], block.rows));
  }
  chunk.bytes.append(pages.bytes());
  return chunk;
}

void add_page(const ColumnType& type, Chunk::Page& sum, const Chunk::Page& page) {
  const bool first = sum.values == sum.nulls;
  sum.unordered |= page.unordered;
  const bool has_bounds = !sum.unordered && page.values > page.nulls;
  if (has_bounds && (first || sorts_before(type, page.min, sum.min))) {
    sum.min = page.min;
    sum.min_exact = page.min_exact;
  }
  if (has_bounds && (first || sorts_before(type, sum.max, page.max))) {
    sum.max = page.max;
    sum.max_exact = page.max_exact;
  }
  sum.size += page.size;
  sum.inflated_size += page.inflated_size;
  sum.values += page.values;
  sum.nulls += page.nulls;
}

void write_statistics(Thrift& out, const Chunk::Page& column) {
  out.i64(3, column.nulls);
  if (column.unordered || column.values == column.nulls) return;
  out.binary(5, column.max);
  out.binary(6, column.min);
  out.boolean(7, column.max_exact);
  out.boolean(8, column.min_exact);
}

void write_column_metadata(Thrift& out, const Leaf& leaf, const Field& field, const Chunk::Page& column) {
  constexpr int kZstd = 6;
  out.i32(1, physical_type(leaf.type));
  out.list(2, Thrift::Kind::kI32, 2);
  out.integer_element(Encoding::kRle);
  out.integer_element(value_encoding(physical_type(leaf.type)));
  const std::vector<std::string_view> path = path_of(leaf, field);
  out.list(3, Thrift::Kind::kBinary, path.size());
  for (const std::string_view name : path) out.binary_element(name);
  out.i32(4, kZstd);
  out.i64(5, column.values);
  out.i64(6, column.inflated_size);
  out.i64(7, column.size);
  out.i64(9, column.offset);
  out.structure(12, [&] { write_statistics(out, column); });
}

// A group of chunks becomes a row group, with a page of each chunk in each column.
class FileWriter final : public ChunkJoiner {
 public:
  FileWriter(std::span<const Field> fields, WriteBytes write)
      : fields_(fields), leaves_(leaves_of(fields)), write_(std::move(write)) {
    write_(to_bytes(kMagic));
  }

  void add_group(std::span<const Chunk> chunks) override {
    RowGroup& group = groups_.emplace_back();
    for (const Chunk& chunk : chunks) group.rows += chunk.rows;
    for (std::size_t i = 0; i < leaves_.size(); ++i) {
      Chunk::Page& column = group.columns.emplace_back(Chunk::Page{.offset = offset_});
      for (const Chunk& chunk : chunks) {
        write_(chunk.bytes.bytes().subspan(chunk.pages[i].offset, chunk.pages[i].size));
        add_page(leaves_[i].type, column, chunk.pages[i]);
      }
      offset_ += column.size;
    }
    rows_ += group.rows;
  }

  void finish() override {
    Buffer footer;
    Thrift out(footer);
    out.struct_element([&] { write_file_metadata(out); });
    footer.append_raw(static_cast<std::uint32_t>(footer.size()));
    footer.append(kMagic);
    write_(footer.bytes());
  }

 private:
  void write_row_group(Thrift& out, const RowGroup& group) const {
    std::size_t inflated_size = 0;
    out.list(1, Thrift::Kind::kStruct, leaves_.size());
    for (std::size_t i = 0; i < leaves_.size(); ++i) {
      const Chunk::Page& column = group.columns[i];
      inflated_size += column.inflated_size;
      out.struct_element([&] {
        out.i64(2, 0);  // file_offset: required, and obsolete
        out.structure(3, [&] { write_column_metadata(out, leaves_[i], fields_[leaves_[i].field], column); });
      });
    }
    out.i64(2, inflated_size);
    out.i64(3, group.rows);
  }

  void write_key_values(Thrift& out) const {
    // Spark 3 refuses dates before 1582 and times before 1900, unless this says that they are Gregorian.
    std::vector<std::pair<std::string, std::string>> pairs = {{"org.apache.spark.version", "3.0.0"}};
    if (std::string geo = geo_metadata(fields_); !geo.empty()) pairs.emplace_back("geo", std::move(geo));
    out.list(5, Thrift::Kind::kStruct, pairs.size());
    for (const auto& pair : pairs) {
      out.struct_element([&] {
        out.binary(1, pair.first);
        out.binary(2, pair.second);
      });
    }
  }

  void write_file_metadata(Thrift& out) const {
    constexpr int kTypeDefinedOrder = 1;
    out.i32(1, 1);  // version
    write_schema(out, 2, fields_);
    out.i64(3, rows_);
    out.list(4, Thrift::Kind::kStruct, groups_.size());
    for (const RowGroup& group : groups_) out.struct_element([&] { write_row_group(out, group); });
    write_key_values(out);
    out.binary(
        6, "walsift version " WALSIFT_VERSION);  // some readers ignore the bounds if they cannot parse this
    out.list(7, Thrift::Kind::kStruct, leaves_.size());
    for (std::size_t i = 0; i < leaves_.size(); ++i) {
      out.struct_element([&] { out.empty_structure(kTypeDefinedOrder); });
    }
  }

  std::span<const Field> fields_;
  std::vector<Leaf> leaves_;
  WriteBytes write_;
  std::vector<RowGroup> groups_;
  std::size_t offset_ = kMagic.size();
  std::size_t rows_ = 0;
};

std::unique_ptr<ChunkJoiner> join(std::span<const Field> fields, WriteBytes write) {
  return std::make_unique<FileWriter>(fields, std::move(write));
}

}  // namespace
}  // namespace parquet

const FileFormat& parquet_format() {
  static constexpr FileFormat kFormat{"parquet",       ".parquet",    Audience::kParquet,
                                      parquet::encode, parquet::join, parquet::split};
  return kFormat;
}

}  // namespace walsift
