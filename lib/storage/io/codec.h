// The formats of compression, each behind one interface.
#pragma once

#include <memory>
#include <span>
#include <string_view>

#include "base/bytes.h"

namespace walsift {

// Inflates one compressed stream, and checks its checksum if it has one.
class Decoder {
 public:
  Decoder() = default;
  Decoder(const Decoder&) = delete;
  Decoder& operator=(const Decoder&) = delete;
  virtual ~Decoder() = default;

  // Moves both spans past what it used. True at the end of the stream. Damage throws an Error.
  virtual bool step(Bytes& in, std::span<std::uint8_t>& out) = 0;
  // For a format that does not mark its end: whether this is a place for it.
  virtual bool may_end() const { return false; }
};

// A way to pack a file.
struct Codec {
  std::string_view name;
  std::string_view magic;
  std::unique_ptr<Decoder> (*make_decoder)();  // null if only the user's own tool can unpack it
};

inline constexpr std::size_t kCodecMagicSize = 16;

// Goes by the file's first bytes, and by its name only for formats that have no magic. Null if it is plain.
const Codec* detect_codec(Bytes head, std::string_view path);
// Whether the first bytes of a file are those of a binary OpenPGP message that is encrypted.
bool looks_like_pgp(Bytes head);
// Throws for a name that no codec has.
const Codec& codec_named(std::string_view name);

}  // namespace walsift
