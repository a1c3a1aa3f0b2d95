#include "storage/io/snappy_frames.h"

#include <snappy-c.h>

#include <algorithm>
#include <bit>

#include "base/buffer.h"
#include "base/crc32c.h"
#include "base/error.h"

namespace walsift {
namespace {

// A chunk is a type, a length of 3 bytes, and a body. That of a data chunk opens with a masked CRC-32C of the
// plain bytes.
class SnappyDecoder final : public Decoder {
 public:
  bool step(Bytes& in, std::span<std::uint8_t>& out) override {
    if (pending_.empty() && gather(in, kChunkHeader) &&
        gather(in, kChunkHeader + (load<std::uint32_t>(chunk_.data()) >> 8))) {
      decode(chunk_.data()[0], chunk_.bytes().subspan(kChunkHeader));
      chunk_.clear();
    }
    const std::size_t count = std::min(pending_.size(), out.size());
    std::copy_n(pending_.data(), count, out.data());
    pending_ = pending_.subspan(count);
    out = out.subspan(count);
    return false;
  }

  bool may_end() const override { return chunk_.empty() && pending_.empty(); }

 private:
  static constexpr std::size_t kChunkHeader = 4, kCrcSize = 4, kMaxPlainSize = 65536;
  static constexpr std::uint8_t kCompressed = 0, kStored = 1, kFirstSkippable = 0x80;
  static constexpr std::uint32_t kCrcMask = 0xA282EAD8;

  bool gather(Bytes& in, std::size_t size) {
    const std::size_t count = std::min(in.size(), size - std::min(size, chunk_.size()));
    chunk_.append(in.first(count));
    in = in.subspan(count);
    return chunk_.size() >= size;
  }

  void decode(std::uint8_t type, Bytes body) {
    if (type >= kFirstSkippable) return;
    if (type > kStored || body.size() < kCrcSize) throw Error("a chunk is of no known kind");
    const Bytes data = body.subspan(kCrcSize);
    plain_.clear();
    if (type == kCompressed) {
      std::size_t size = kMaxPlainSize;
      if (snappy_uncompress(as_text(data).data(), data.size(), plain_.prepare_text(size), &size) !=
          SNAPPY_OK) {
        throw Error("a chunk cannot be inflated");
      }
      plain_.advance(size);
    } else {
      plain_.append(data);
    }
    if (std::rotr(crc32c(plain_.bytes()), 15) + kCrcMask != load<std::uint32_t>(body.data())) {
      throw Error("integrity check failed");
    }
    pending_ = plain_.bytes();
  }

  Buffer chunk_, plain_;
  Bytes pending_;
};

}  // namespace

std::unique_ptr<Decoder> make_snappy_decoder() { return std::make_unique<SnappyDecoder>(); }

}  // namespace walsift
