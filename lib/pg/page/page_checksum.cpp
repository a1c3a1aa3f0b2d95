// The page is read as rows of 32 words. Each column has a hash of its own, a variant of FNV-1a.

#include "pg/page/page_checksum.h"

#include <array>
#include <functional>
#include <numeric>

namespace walsift {
namespace {

using Row = std::array<std::uint32_t, 32>;

constexpr Row kSeeds = {0x5B1F36E9, 0xB8525960, 0x02AB50AA, 0x1DE66D2A, 0x79FF467A, 0x9BB9F8A3, 0x217E7CD2,
                        0x83E13D2C, 0xF8D4474F, 0xE39EB970, 0x42C6AE16, 0x993216FA, 0x7B093B5D, 0x98DAFF3C,
                        0xF718902A, 0x0B1C9CDB, 0xE58F764B, 0x187636BC, 0x5D7B3BB1, 0xE73DE7DE, 0x92BEC979,
                        0xCCA6C0B2, 0x304A0979, 0x85AA43D4, 0x783125BB, 0x6CA8EAA2, 0xE407EAC6, 0x4B5CFC3E,
                        0x9FBF8C76, 0x15CA20BE, 0xF2CA9FD3, 0x959BD756};

void mix(Row& hashes, const Row& row) {
  for (std::size_t i = 0; i < row.size(); ++i) {
    const std::uint32_t word = hashes[i] ^ row[i];
    hashes[i] = word * 16777619 ^ word >> 17;
  }
}

}  // namespace

std::uint16_t page_checksum(Bytes page, std::uint32_t block) {
  Row hashes = kSeeds;
  Row first = load<Row>(page.data());
  first[2] &= 0xFFFF0000;  // the checksum itself
  mix(hashes, first);
  for (std::size_t at = sizeof(Row); at < page.size(); at += sizeof(Row)) mix(hashes, load<Row>(&page[at]));
  mix(hashes, {});
  mix(hashes, {});
  return static_cast<std::uint16_t>(
      std::accumulate(hashes.begin(), hashes.end(), block, std::bit_xor()) % 65535 + 1);
}

}  // namespace walsift
