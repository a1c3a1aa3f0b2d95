// Single values in pg_waldump's spelling.
#pragma once

#include <optional>
#include <string>

#include "base/digits.h"
#include "inspect/common/fields.h"
#include "pg/id_text.h"
#include "pg/version/dialect.h"

namespace walsift {

class RelationNames;

enum class ValueStyle : std::uint8_t {
  kPlain,
  kHex,    // 0x0A
  kFixed,  // a float with six decimals
  kPath,   // a file as base/5/1259, not as 1663/5/1259
  kName,   // " (public.orders)" for a file whose name is known, else nothing
  kLower,
  kCount,  // of a list's items or a blob's bytes
};

// Prints single values as pg_waldump does, with times in the local zone. Each thread needs its own.
class ValuePrinter {
 public:
  explicit ValuePrinter(const Dialect& dialect, const RelationNames* names = nullptr)
      : dialect_(&dialect), names_(names) {}

  // Files go by the names that they had there.
  void move_to(Lsn lsn) { lsn_ = lsn; }
  bool knows_names() const { return names_ != nullptr; }
  void print_name(RelFile file, Buffer& out) const;

  void print(const RecordField& field, ValueStyle style, Buffer& out) {
    const auto* const number = std::get_if<std::uint64_t>(&field.value);
    if (number != nullptr && style == ValueStyle::kPlain) {
      out.advance_to(write_integer(out.prepare_text(kMaxIntegerSize), *number));
    } else if (number != nullptr && style == ValueStyle::kHex) {
      out.append_raw(std::array{'0', 'x'});
      char* to = out.prepare_text(16);
      const auto upper = static_cast<std::uint32_t>(*number >> 32);
      if (upper != 0) to = write_upper_hex(to, upper);
      out.advance_to(write_upper_hex(to, static_cast<std::uint32_t>(*number), upper != 0 ? 8 : 2));
    } else {
      print_other(field, style, out);
    }
  }

 private:
  void print_other(const RecordField& field, ValueStyle style, Buffer& out);
  void print_time(Timestamp time, Buffer& out);
  void print_path(RelFile file, Buffer& out) const;

  const Dialect* dialect_;
  const RelationNames* names_;
  Lsn lsn_;
  // Asking the C library takes a lock, so the last answer is kept.
  std::optional<std::int64_t> second_;
  std::string clock_, zone_;
};

}  // namespace walsift
