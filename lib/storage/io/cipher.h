// Decrypts what the backup tools encrypt. No message holds a key.
#pragma once

#include <array>
#include <string>

#include "base/error.h"
#include "storage/io/stream.h"

namespace walsift {

// The key is wrong or the file is damaged; the ciphers cannot tell which.
class DecryptionError : public Error {
 public:
  using Error::Error;
};

// Whether the salt follows the word "Salted__", or comes first as in pgBackRest's raw form.
enum class SaltHeader : std::uint8_t { kPresent, kAbsent };

// AES-256-CBC as `openssl enc -md sha1` and pgBackRest write it. Only the padding at the end is checked,
// which 1 in 256 wrong passphrases pass, so the content needs a checksum of its own.
StreamPtr decrypt_aes_cbc(StreamPtr stored, const std::string& passphrase,
                          SaltHeader header = SaltHeader::kPresent);

using SodiumKey = std::array<std::uint8_t, 32>;

// libsodium's secretstream in chunks of 8 kB, as WAL-G writes it. Each chunk is authenticated.
StreamPtr decrypt_sodium(StreamPtr stored, const SodiumKey& key);

}  // namespace walsift
