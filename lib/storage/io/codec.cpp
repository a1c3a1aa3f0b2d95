#include "storage/io/codec.h"

#define ZLIB_CONST
#include <brotli/decode.h>
#include <bzlib.h>
#include <fmt/core.h>
#include <lz4frame.h>
#include <lzma.h>
#include <zlib.h>
#include <zstd.h>

#include <algorithm>
#include <array>
#include <climits>
#include <new>

#include "base/error.h"
#include "storage/io/snappy_frames.h"

namespace walsift {
namespace {

using namespace std::string_view_literals;

unsigned clamped(std::size_t size) { return static_cast<unsigned>(std::min<std::size_t>(size, UINT_MAX)); }

// For libraries that say how far they got by moving the pointers.
template <class Span>
void advance_to(Span& span, const void* next) {
  span = span.subspan(static_cast<std::size_t>(static_cast<const std::uint8_t*>(next) - span.data()));
}

template <int kWindowBits>
class DeflateDecoder final : public Decoder {
 public:
  DeflateDecoder() {
    if (inflateInit2(&stream_, kWindowBits) != Z_OK) throw std::bad_alloc();
  }
  ~DeflateDecoder() override { inflateEnd(&stream_); }

  bool step(Bytes& in, std::span<std::uint8_t>& out) override {
    stream_.next_in = in.data();
    stream_.avail_in = clamped(in.size());
    stream_.next_out = out.data();
    stream_.avail_out = clamped(out.size());
    const int status = inflate(&stream_, Z_NO_FLUSH);
    if (status != Z_OK && status != Z_STREAM_END && status != Z_BUF_ERROR) {
      throw Error(stream_.msg != nullptr ? stream_.msg : zError(status));
    }
    advance_to(in, stream_.next_in);
    advance_to(out, stream_.next_out);
    return status == Z_STREAM_END;
  }

 private:
  z_stream stream_{};
};

using GzipDecoder = DeflateDecoder<16 + MAX_WBITS>;
using ZlibDecoder = DeflateDecoder<MAX_WBITS>;

class ZstdDecoder final : public Decoder {
 public:
  ZstdDecoder() : context_(ZSTD_createDCtx()) {
    if (context_ == nullptr) throw std::bad_alloc();
    ZSTD_DCtx_setParameter(context_, ZSTD_d_windowLogMax, 30);  // as large as a segment can be
  }
  ~ZstdDecoder() override { ZSTD_freeDCtx(context_); }

  bool step(Bytes& in, std::span<std::uint8_t>& out) override {
    ZSTD_inBuffer from{in.data(), in.size(), 0};
    ZSTD_outBuffer to{out.data(), out.size(), 0};
    const std::size_t status = ZSTD_decompressStream(context_, &to, &from);
    if (ZSTD_isError(status) != 0) throw Error(ZSTD_getErrorName(status));
    in = in.subspan(from.pos);
    out = out.subspan(to.pos);
    return status == 0;
  }

 private:
  ZSTD_DCtx* context_;
};

class Lz4Decoder final : public Decoder {
 public:
  Lz4Decoder() {
    if (LZ4F_isError(LZ4F_createDecompressionContext(&context_, LZ4F_VERSION)) != 0) throw std::bad_alloc();
  }
  ~Lz4Decoder() override { LZ4F_freeDecompressionContext(context_); }

  bool step(Bytes& in, std::span<std::uint8_t>& out) override {
    std::size_t read = in.size(), written = out.size();
    const std::size_t status = LZ4F_decompress(context_, out.data(), &written, in.data(), &read, nullptr);
    if (LZ4F_isError(status) != 0) throw Error(LZ4F_getErrorName(status));
    in = in.subspan(read);
    out = out.subspan(written);
    return status == 0;
  }

 private:
  LZ4F_dctx* context_ = nullptr;
};

class Bzip2Decoder final : public Decoder {
 public:
  Bzip2Decoder() {
    if (BZ2_bzDecompressInit(&stream_, 0, 0) != BZ_OK) throw std::bad_alloc();
  }
  ~Bzip2Decoder() override { BZ2_bzDecompressEnd(&stream_); }

  bool step(Bytes& in, std::span<std::uint8_t>& out) override {
    stream_.next_in = const_cast<char*>(as_text(in).data());
    stream_.avail_in = clamped(in.size());
    stream_.next_out = reinterpret_cast<char*>(out.data());
    stream_.avail_out = clamped(out.size());
    const int status = BZ2_bzDecompress(&stream_);
    if (status != BZ_OK && status != BZ_STREAM_END) throw Error("integrity check failed");
    advance_to(in, stream_.next_in);
    advance_to(out, stream_.next_out);
    return status == BZ_STREAM_END;
  }

 private:
  bz_stream stream_{};
};

// Both xz and its forerunner.
class LzmaDecoder final : public Decoder {
 public:
  LzmaDecoder() {
    if (lzma_auto_decoder(&stream_, kMemoryLimit, 0) != LZMA_OK) throw std::bad_alloc();
  }
  ~LzmaDecoder() override { lzma_end(&stream_); }

  bool step(Bytes& in, std::span<std::uint8_t>& out) override {
    stream_.next_in = in.data();
    stream_.avail_in = in.size();
    stream_.next_out = out.data();
    stream_.avail_out = out.size();
    const lzma_ret status = lzma_code(&stream_, LZMA_RUN);
    if (status == LZMA_MEMLIMIT_ERROR) throw Error("its dictionary is larger than any segment");
    if (status != LZMA_OK && status != LZMA_STREAM_END && status != LZMA_BUF_ERROR) {
      throw Error("integrity check failed");
    }
    advance_to(in, stream_.next_in);
    advance_to(out, stream_.next_out);
    return status == LZMA_STREAM_END;
  }

 private:
  static constexpr std::uint64_t kMemoryLimit = std::uint64_t{1100} << 20;

  lzma_stream stream_{};
};

class BrotliDecoder final : public Decoder {
 public:
  BrotliDecoder() : state_(BrotliDecoderCreateInstance(nullptr, nullptr, nullptr)) {
    if (state_ == nullptr) throw std::bad_alloc();
  }
  ~BrotliDecoder() override { BrotliDecoderDestroyInstance(state_); }

  bool step(Bytes& in, std::span<std::uint8_t>& out) override {
    std::size_t unread = in.size(), room = out.size();
    const std::uint8_t* from = in.data();
    std::uint8_t* to = out.data();
    const BrotliDecoderResult status =
        BrotliDecoderDecompressStream(state_, &unread, &from, &room, &to, nullptr);
    if (status == BROTLI_DECODER_RESULT_ERROR) throw Error("it is damaged or encrypted");
    in = in.last(unread);
    out = out.last(room);
    return status == BROTLI_DECODER_RESULT_SUCCESS;
  }

 private:
  BrotliDecoderState* state_;
};

template <class Kind>
std::unique_ptr<Decoder> make() {
  return std::make_unique<Kind>();
}

constexpr std::array kCodecs = {
    Codec{"gzip", "\x1F\x8B\x08", make<GzipDecoder>},
    Codec{"zstd", "\x28\xB5\x2F\xFD", make<ZstdDecoder>},
    Codec{"zstd", "\x50\x2A\x4D\x18", make<ZstdDecoder>},  // pzstd opens with a skippable frame
    Codec{"lz4", "\x04\x22\x4D\x18", make<Lz4Decoder>},
    Codec{"bzip2", "BZh", make<Bzip2Decoder>},
    Codec{"xz", "\xFD\x37zXZ\0"sv, make<LzmaDecoder>},
    Codec{"lzma", "\x5D\0\0"sv, make<LzmaDecoder>},
    Codec{"snappy", "\xFF\x06\0\0sNaPpY"sv, make_snappy_decoder},
    Codec{"encrypted", "Salted__", nullptr},
    Codec{"encrypted", "age-encryption", nullptr},
    Codec{"encrypted with PGP", "-----BEGIN PGP", nullptr},
    Codec{"encrypted", "-----BEGIN ", nullptr},
    Codec{"compressed with lzop", "\x89LZO", nullptr},
    Codec{"a zip file", "PK\x03\x04", nullptr},
};

// Here `magic` is the end of the name.
constexpr std::array kCodecsByName = {
    Codec{"brotli", ".br", make<BrotliDecoder>},  Codec{"encrypted with PGP", ".gpg", nullptr},
    Codec{"encrypted with PGP", ".pgp", nullptr}, Codec{"encrypted", ".enc", nullptr},
    Codec{"encrypted", ".aes", nullptr},
};

// Its header is too short to tell it by.
constexpr Codec kZlib{"zlib", "", make<ZlibDecoder>};
constexpr Codec kBinaryPgp{"encrypted with PGP", "", nullptr};

}  // namespace

// Its first packet has the session key, for a public key (tag 1) or for a passphrase (tag 3):
//   | tag, in the old or the new form | length in 1 or 2 bytes | 3 | key id in 8 bytes | algorithm | ...
//                                                              | 4 | cipher | kind of salting | ...
bool looks_like_pgp(Bytes head) {
  if (head.size() < kCodecMagicSize || head[0] < 0x80) return false;
  const bool is_new_form = head[0] >= 0xC0;
  const int tag = is_new_form ? head[0] & 0x3F : (head[0] >> 2) & 0xF;
  const Bytes body = head.subspan((is_new_form ? head[1] >= 192 : (head[0] & 3) == 1) ? 3 : 2);
  constexpr std::array<std::uint8_t, 5> kAlgorithms = {1, 2, 16, 18, 25};  // RSA twice, Elgamal, ECDH, X25519
  if (tag == 1) return body[0] == 3 && std::ranges::count(kAlgorithms, body[9]) > 0;
  return tag == 3 && body[0] == 4 && body[1] <= 13 && body[2] <= 4;
}

const Codec& codec_named(std::string_view name) {
  if (name == kZlib.name) return kZlib;
  for (const auto codecs : {std::span<const Codec>(kCodecs), std::span<const Codec>(kCodecsByName)}) {
    const auto found = std::ranges::find(codecs, name, &Codec::name);
    if (found != codecs.end() && found->make_decoder != nullptr) return *found;
  }
  throw Error(fmt::format("there is no codec named \"{}\"", name));
}

const Codec* detect_codec(Bytes head, std::string_view path) {
  for (const Codec& codec : kCodecs) {
    if (as_text(head).starts_with(codec.magic)) return &codec;
  }
  for (const Codec& codec : kCodecsByName) {
    if (path.ends_with(codec.magic)) return &codec;
  }
  return looks_like_pgp(head) ? &kBinaryPgp : nullptr;
}

}  // namespace walsift
