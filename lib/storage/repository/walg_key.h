// WAL-G's encryption, which does not show in the names of its files.
#pragma once

#include <string>

#include "storage/io/stream.h"

namespace walsift {

// Decrypts with the libsodium key that `key_file` or WAL-G's variables give. With no key it passes files
// through, and names the encryption of one that is not what its suffix says.
StreamFilter walg_decryption(const std::string& key_file);

}  // namespace walsift
