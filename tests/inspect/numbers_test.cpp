#include <fmt/core.h>
#include <gmock/gmock.h>

#include <random>

#include "inspect/dump/record_text.h"

namespace walsift {
namespace {

// Those next to each power of ten, and random ones of every length.
std::vector<std::uint64_t> awkward_numbers() {
  std::vector<std::uint64_t> numbers = {UINT32_MAX, UINT64_MAX};
  for (std::uint64_t power = 1; power < UINT64_MAX / 10; power *= 10)
    numbers.insert(numbers.end(), {power - 1, power, power + 1});
  std::mt19937_64 random(1);
  for (unsigned i = 0; i < 20'000; ++i) numbers.push_back(random() >> i % 64);
  return numbers;
}

// No test server gets as far as xids of nine digits or LSNs beyond 4 GB.
TEST(Numbers, TheHeaderPadsAnySizeXidAndLsn) {
  constexpr std::uint32_t kHeaders = RawRecord::kHeaderSize + 5;
  const Major& major = *find_major(18);
  const RecordTypes types(major);
  RecordTextPrinter printer(types, major, false, nullptr);
  std::vector<std::uint8_t> bytes(1 << 21);
  bytes[16] = 0x20;                     // XLOG NOOP
  bytes[RawRecord::kHeaderSize] = 254;  // long main data
  Record record;
  for (const std::uint64_t number : awkward_numbers()) {
    const auto xid = static_cast<std::uint32_t>(number);
    const auto size = std::max(kHeaders, static_cast<std::uint32_t>(number % bytes.size()));
    store(&bytes[0], size);
    store(&bytes[4], xid);
    store(&bytes[8], number / 2);
    store(&bytes[RawRecord::kHeaderSize + 1], size - kHeaders);
    record.decode({bytes.data(), Lsn{number}}, major);
    Buffer out;
    printer.print(record, out);
    ASSERT_EQ(out.text(), fmt::format("rmgr: XLOG        len (rec/tot): {0:6}/{0:6}, tx: {1:10}, "
                                      "lsn: {2:X}/{1:08X}, prev {3:X}/{4:08X}, desc: NOOP \n",
                                      size, xid, number >> 32, number >> 33, number / 2 & UINT32_MAX));
  }
}

}  // namespace
}  // namespace walsift
