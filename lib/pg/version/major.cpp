#include "pg/version/major.h"

#include <algorithm>
#include <array>

namespace walsift {
namespace {

constexpr ImageFlags kPglzOnly{.apply = 0x04, .pglz = 0x02, .lz4 = 0, .zstd = 0};
constexpr ImageFlags kThreeMethods{.apply = 0x02, .pglz = 0x04, .lz4 = 0x08, .zstd = 0x10};

constexpr std::array kMajors = {
    Major{12, 0xD101, kPglzOnly},     Major{13, 0xD106, kPglzOnly},     Major{14, 0xD10D, kPglzOnly},
    Major{15, 0xD110, kThreeMethods}, Major{16, 0xD113, kThreeMethods}, Major{17, 0xD116, kThreeMethods},
    Major{18, 0xD118, kThreeMethods}, Major{19, 0xD122, kThreeMethods},
};

template <class Key>
const Major* find_by(Key Major::* field, Key key) {
  const auto* found = std::ranges::find(kMajors, key, field);
  return found == kMajors.end() ? nullptr : found;
}

}  // namespace

std::span<const Major> supported_majors() { return kMajors; }
const Major* find_major(int number) { return find_by(&Major::number, number); }
const Major* find_major_by_magic(std::uint16_t page_magic) { return find_by(&Major::page_magic, page_magic); }

int major_previewed_by(std::uint16_t page_magic) {
  return page_magic >= 0xD119 && page_magic <= 0xD121 ? 19 : 0;
}

}  // namespace walsift
