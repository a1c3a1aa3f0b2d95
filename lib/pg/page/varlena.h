// Values of variable length: short, compressed and TOASTed.
#pragma once

#include "base/arena.h"
#include "base/bytes.h"
#include "pg/ids.h"

namespace walsift {

// A value of variable length (struct varlena), by the low bits of its first byte:
//   xxxxxxx1  1-byte header, the size in the upper 7 bits; 00000001 is a TOAST pointer
//   xxxxxx00  4-byte header, the size in the upper 30 bits
//   xxxxxx10  the same, then 4 bytes (30 bits of inflated size, 2 of method), then compressed data
// Sizes include the header.

// varatt_external, behind the bytes 01 and 18.
struct ToastPointer {
  static constexpr std::size_t kDatumSize = 18;

  std::uint32_t raw_size;  // inflated, without a header
  std::uint32_t stored_size;
  Oid value;
  Oid toast_relation;

  bool compressed() const { return stored_size < raw_size; }
};

[[noreturn]] void throw_bad_varlena(std::size_t size, std::size_t available);

// The varlena that `bytes` starts with, header included.
inline Bytes first_varlena(Bytes bytes) {
  std::size_t size = 0;
  if (!bytes.empty() && (bytes[0] & 1) != 0) {
    size = bytes[0] == 1 ? ToastPointer::kDatumSize : bytes[0] >> 1;
  } else if (bytes.size() >= 4 && load<std::uint32_t>(bytes.data()) >> 2 >= 4) {
    size = load<std::uint32_t>(bytes.data()) >> 2;
  }
  if (size == 0 || size > bytes.size()) [[unlikely]] {
    throw_bad_varlena(size, bytes.size());
  }
  return bytes.first(size);
}

// These take what `first_varlena` returns.
inline bool is_toast_pointer(Bytes varlena) { return varlena[0] == 1; }
ToastPointer parse_toast_pointer(Bytes varlena);

// `stored` is the size-and-method word and the compressed data, as it lies inline or in TOAST chunks.
Bytes inflate_value(Bytes stored, Arena& scratch);

// The content of a varlena that is not a TOAST pointer: no header, not compressed.
inline Bytes varlena_payload(Bytes varlena, Arena& scratch) {
  if ((varlena[0] & 1) != 0) return varlena.subspan(1);
  return (varlena[0] & 2) == 0 ? varlena.subspan(4) : inflate_value(varlena.subspan(4), scratch);
}

}  // namespace walsift
