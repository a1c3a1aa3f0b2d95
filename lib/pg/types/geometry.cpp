// The text of the geometric types, which are all made of doubles.

#include "pg/types/floats.h"
#include "pg/types/printers.h"

namespace walsift {
namespace {

// Each # in `form` stands for the next number.
void append_form(std::string_view form, ByteCursor& in, Buffer& out) {
  for (const char c : form) {
    if (c == '#') {
      append_float(out, in.read<double>("coordinate"));
    } else {
      out.append(c);
    }
  }
}

// path:     | count | closed | unused | points |
// polygon:  | count | bounding box | points |
void append_points(bool is_path, ByteCursor& in, Buffer& out) {
  const auto count = in.read<std::uint32_t>("count of points");
  const bool closed = !is_path || in.read<std::uint32_t>("path flag") != 0;
  in.skip(is_path ? 4 : 4 * sizeof(double), "shape header");
  out.append(closed ? '(' : '[');
  for (std::uint32_t i = 0; i < count; ++i) append_form(i == 0 ? "(#,#)" : ",(#,#)", in, out);
  out.append(closed ? ')' : ']');
}

}  // namespace

void print_shape(const Type& type, Bytes datum, Buffer& out) {
  ByteCursor in(datum);
  switch (type.kind) {
    case TypeKind::kPoint: append_form("(#,#)", in, out); break;
    case TypeKind::kLine: append_form("{#,#,#}", in, out); break;
    case TypeKind::kSegment: append_form("[(#,#),(#,#)]", in, out); break;
    case TypeKind::kBox: append_form("(#,#),(#,#)", in, out); break;
    case TypeKind::kCircle: append_form("<(#,#),#>", in, out); break;
    default: append_points(type.kind == TypeKind::kPath, in, out);
  }
  if (!in.empty()) throw_malformed(type.name);
}

}  // namespace walsift
