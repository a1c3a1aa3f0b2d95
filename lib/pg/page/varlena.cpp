#include "pg/page/varlena.h"

#include <fmt/core.h>

#include "base/cursor.h"
#include "base/error.h"
#include "pg/page/compression.h"

namespace walsift {
namespace {

constexpr std::uint32_t kSizeMask = 0x3FFFFFFF;
constexpr std::uint8_t kOnDiskTag = 18;
constexpr const char* kRemedy =
    "Check that the catalog comes from the cluster and database that wrote this WAL.";

}  // namespace

void throw_bad_varlena(std::size_t size, std::size_t available) {
  throw Error(fmt::format("a value claims {} bytes where {} are left", size, available), kRemedy);
}

ToastPointer parse_toast_pointer(Bytes varlena) {
  ByteCursor in(varlena.subspan(1));
  const auto tag = in.read<std::uint8_t>("TOAST pointer tag");
  const auto size_with_header = in.read<std::uint32_t>("TOAST raw size");
  if (tag != kOnDiskTag || size_with_header < 4) throw Error("a TOAST pointer is malformed", kRemedy);
  return {.raw_size = size_with_header - 4,
          .stored_size = in.read<std::uint32_t>("TOAST stored size") & kSizeMask,
          .value = in.read<Oid>("TOAST value id"),
          .toast_relation = in.read<Oid>("TOAST relation")};
}

Bytes inflate_value(Bytes stored, Arena& scratch) {
  ByteCursor in(stored);
  const auto word = in.read<std::uint32_t>("compressed value header");
  const std::uint32_t method = word >> 30;
  if (method > 1) throw Error(fmt::format("a value has the unknown compression method {}", method), kRemedy);
  // Neither method can save more, so a damaged size costs no memory.
  constexpr std::size_t kBestRatio = 256;
  if ((word & kSizeMask) > kBestRatio * stored.size()) {
    throw Error(
        fmt::format("a value of {} compressed bytes claims to have {}", stored.size(), word & kSizeMask),
        kRemedy);
  }
  const std::span out(scratch.allocate(word & kSizeMask), word & kSizeMask);
  decompress(method == 0 ? Compression::kPglz : Compression::kLz4, in.rest(), out);
  return out;
}

}  // namespace walsift
