#include "pg/page/compression.h"

#include <fmt/core.h>
#include <lz4.h>
#include <zstd.h>

#include <algorithm>
#include <climits>
#include <memory>

#include "base/error.h"

namespace walsift {
namespace {

// Repeats the `length` bytes that start `distance` back, which may run into the bytes being written.
void copy_match(std::uint8_t* to, std::size_t distance, std::size_t length, std::size_t room) {
  constexpr std::size_t kStride = 16;
  if (distance >= kStride && room >= length + kStride) {
    for (std::size_t i = 0; i < length; i += kStride) std::memcpy(to + i, to + i - distance, kStride);
    return;
  }
  const std::uint8_t* const from = to - distance;
  for (std::size_t done = 0; done < length;) {
    const std::size_t count = std::min(distance + done, length - done);
    std::memcpy(to + done, from, count);
    done += count;
  }
}

// pglz: a control byte announces eight items, lowest bit first. A 0 is a literal byte, and a 1 is a match:
//   | distance bits 11-8 : 4, length - 3 : 4 | distance bits 7-0 | more length, if the four bits are all set
//   |
bool inflate_pglz(Bytes compressed, std::span<std::uint8_t> out) {
  const std::uint8_t* const in = compressed.data();
  std::size_t read = 0, written = 0;
  unsigned control = 1;  // the highest set bit marks where the eight end
  while (read < compressed.size() && written < out.size()) {
    if (control == 1) {
      control = 0x100U | in[read++];
      if (control == 0x100 && compressed.size() - read >= 8 && out.size() - written >= 8) {
        std::memcpy(out.data() + written, in + read, 8);
        read += 8;
        written += 8;
        control = 1;
      }
      continue;
    }
    const bool is_match = (control & 1) != 0;
    control >>= 1;
    if (!is_match) {
      out[written++] = in[read++];
      continue;
    }
    std::size_t length = (in[read] & 0x0FU) + 3;
    const std::size_t item_size = length == 18 ? 3 : 2;
    if (compressed.size() - read < item_size) return false;
    const std::size_t distance = (in[read] & 0xF0U) << 4 | in[read + 1];
    if (item_size == 3) length += in[read + 2];
    read += item_size;
    if (distance == 0 || distance > written) return false;
    length = std::min(length, out.size() - written);
    copy_match(out.data() + written, distance, length, out.size() - written);
    written += length;
  }
  return read == compressed.size() && written == out.size();
}

bool inflate_lz4(Bytes compressed, std::span<std::uint8_t> out) {
  if (compressed.size() > INT_MAX || out.size() > INT_MAX) return false;
  const int size = static_cast<int>(out.size());
  return LZ4_decompress_safe(as_text(compressed).data(), reinterpret_cast<char*>(out.data()),
                             static_cast<int>(compressed.size()), size) == size;
}

bool inflate_zstd(Bytes compressed, std::span<std::uint8_t> out) {
  thread_local const std::unique_ptr<ZSTD_DCtx, decltype(&ZSTD_freeDCtx)> kContext(ZSTD_createDCtx(),
                                                                                   ZSTD_freeDCtx);
  return ZSTD_decompressDCtx(kContext.get(), out.data(), out.size(), compressed.data(), compressed.size()) ==
         out.size();
}

}  // namespace

void decompress(Compression method, Bytes compressed, std::span<std::uint8_t> out) {
  const auto require = [&](bool sound, const char* name) {
    if (sound) return;
    throw Error(fmt::format("{} bytes of {} data do not give the {} bytes announced", compressed.size(), name,
                            out.size()),
                "The data was already damaged when it was written; check the server's storage and memory.");
  };
  switch (method) {
    case Compression::kNone:
      require(compressed.size() == out.size(), "uncompressed");
      std::copy_n(compressed.data(), compressed.size(), out.data());
      break;
    case Compression::kPglz: require(inflate_pglz(compressed, out), "pglz"); break;
    case Compression::kLz4: require(inflate_lz4(compressed, out), "lz4"); break;
    case Compression::kZstd: require(inflate_zstd(compressed, out), "zstd"); break;
  }
}

}  // namespace walsift
