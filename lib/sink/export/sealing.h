// Encrypts what an export must keep and must not show.
#pragma once

#include <array>
#include <span>
#include <string>

#include "base/buffer.h"

namespace walsift {

using SealingKey = std::array<std::uint8_t, 32>;

SealingKey random_sealing_key();
// AES-256-GCM:  | nonce, 12 bytes | ciphertext | tag, 16 bytes
Buffer seal_value(const SealingKey& key, Bytes value);
// False for another key, or damage.
bool open_value(const SealingKey& key, Bytes sealed, std::span<std::uint8_t> value);

// A column's default is the value of its older rows. These seal the catalog rows that have one within an
// export's state, with a key that follows from the hashes' own.
std::string with_sealed_defaults(std::string_view state);
// If the key is another, the state loses its catalog, which the run then takes from its source.
std::string with_opened_defaults(std::string_view state);

}  // namespace walsift
