#include "base/digits.h"

#include <fmt/format.h>
#include <gtest/gtest.h>

#include <numeric>
#include <random>

#include "base/plain_json.h"

namespace walsift {
namespace {

TEST(Digits, ReadAsTheLibraryPrintsThem) {
  std::vector<std::uint64_t> numbers = {UINT32_MAX, UINT64_MAX, std::uint64_t{1} << 63};
  for (std::uint64_t power = 1; power < UINT64_MAX / 10; power *= 10)
    numbers.insert(numbers.end(), {power - 1, power, power + 1, 0 - power});
  std::mt19937_64 random(1);
  for (unsigned i = 0; i < 20'000; ++i) numbers.push_back(random() >> i % 64);
  std::array<char, kMaxIntegerSize> room{};
  const auto text = [&](char* end) { return std::string(room.data(), end); };
  for (const std::uint64_t number : numbers) {
    const auto wide = static_cast<std::int64_t>(number);
    const auto narrow = static_cast<std::int32_t>(number);
    const auto low = static_cast<std::uint32_t>(number);
    ASSERT_EQ(text(write_integer(room.data(), number)), std::to_string(number));
    ASSERT_EQ(text(write_integer(room.data(), wide)), std::to_string(wide));
    ASSERT_EQ(text(write_integer(room.data(), narrow)), std::to_string(narrow));
    ASSERT_EQ(text(write_upper_hex(room.data(), low)), fmt::format("{:X}", low));
    ASSERT_EQ(text(write_upper_hex(room.data(), low, 4)), fmt::format("{:04X}", low));
  }
}

TEST(Digits, OfAUuid) {
  const std::array<std::uint8_t, 16> bytes = {0x01, 0x23, 0x45, 0x67, 0x89, 0xAB, 0xCD, 0xEF,
                                              0xF0, 0xE1, 0xD2, 0xC3, 0xB4, 0xA5, 0x96, 0x87};
  std::array<char, kUuidSize> room{};
  EXPECT_EQ(std::string(room.data(), write_uuid(room.data(), bytes.data())),
            "01234567-89ab-cdef-f0e1-d2c3b4a59687");
}

TEST(PlainJson, FindsASpecialByteAnywhereInTextOfAnySize) {
  for (std::size_t size = 0; size < 50; ++size) {
    std::vector<std::uint8_t> text(size);
    std::iota(text.begin(), text.end(), '#');
    std::vector<char> copy(size);
    ASSERT_TRUE(copy_plain_json(text, copy.data()));
    ASSERT_EQ(std::string(copy.begin(), copy.end()), as_text(text));
    for (std::uint8_t& byte : text) {
      for (const char special : {'"', '\\', '\0', '\x1F', '\x80'}) {
        const std::uint8_t plain = std::exchange(byte, static_cast<std::uint8_t>(special));
        ASSERT_FALSE(copy_plain_json(text, copy.data()));
        byte = plain;
      }
    }
  }
}

}  // namespace
}  // namespace walsift
