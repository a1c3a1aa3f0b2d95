// Stored values of every type, their text as a literal, and compressed values.

#include "base/cursor.h"
#include "base/utf8.h"
#include "catalog/table_builder.h"
#include "pg/types/numeric.h"
#include "pg/types/postgis.h"
#include "support.h"

namespace walsift::fuzz {
namespace {

// The table `sample` has a column of each type.
const Type& type_of_column(std::size_t index) {
  static TableBuilder builder(snapshot().catalog);
  const auto& relations = snapshot().catalog.all<ClassRow>();
  static const auto kSample =
      std::ranges::find_if(relations, [](const auto& each) { return each.second.name == "sample"; });
  const std::vector<Column>& columns = builder.table(kSample->second.oid)->table->columns;
  return *columns[index % columns.size()].type;
}

std::string text_of(const Type& type, Bytes datum) {
  Buffer out;
  append_datum_text(type, datum, out);
  require(is_valid_utf8(out.text()), "a value's text is UTF-8");
  return std::string(out.text());
}

void read_literal(const Type& type, std::string_view text) {
  const std::optional<std::string> datum = is_valid_utf8(text) ? parse_datum(type, text) : std::nullopt;
  if (!datum) return;
  const std::string printed = text_of(type, to_bytes(*datum));
  const std::optional<std::string> again = parse_datum(type, printed);
  require(!again || text_of(type, to_bytes(*again)) == printed, "printed text reads back as the same value");
}

void read_geometry(Bytes input) {
  const Type type{.name = "geometry", .kind = TypeKind::kGeometry};
  read_literal(type, as_text(input));
  const std::string text = text_of(type, input);
  require(text.size() <= 10 * input.size(), "a geometry's text is bounded by its size");
  Buffer wkb;
  append_iso_wkb(input, wkb);
  read_literal(type, text);
}

}  // namespace

// The input's first byte chooses the type.
void run(std::uint8_t mode, Bytes input) {
  enum Mode : std::uint8_t { kStored, kLiteral, kCompressed, kGeometry, kCount };
  if (mode % kCount == kGeometry) return read_geometry(input);
  const Type& type = type_of_column(read_at<std::uint8_t>(input, 0, "type"));
  input = input.subspan(1);
  Arena scratch(0);
  if (mode % kCount == kLiteral) {
    read_literal(type, as_text(input));
    return;
  }
  const Bytes datum = mode % kCount == kCompressed ? inflate_value(input, scratch) : input;
  text_of(type, datum);
  if (type.kind != TypeKind::kNumeric) return;
  for (const int scale : {0, 3, 38, 76}) Numeric(datum).scaled(76, scale);
}

}  // namespace walsift::fuzz
