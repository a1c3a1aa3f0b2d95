// pgBackRest's info files and manifests: INI text with JSON values and a checksum, perhaps encrypted.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "storage/io/object_store.h"

namespace walsift {

class PgBackRestInfo {
 public:
  using Section = std::map<std::string, std::string, std::less<>>;  // each value is JSON text

  // Throws if the format is not known or the checksum is wrong.
  PgBackRestInfo(std::string_view text, const std::string& path);

  // Reads the file, or its twin KEY.copy if that is missing or damaged. Nothing if there is neither. It tries
  // each of `passphrases` if the file is encrypted.
  static std::optional<PgBackRestInfo> load(const ObjectStore& store, const std::string& key,
                                            const std::vector<std::string>& passphrases);

  const std::string& path() const { return path_; }
  const Section& section(std::string_view name) const;  // empty if there is none
  // A value that is a string; empty if there is none.
  std::string text(std::string_view section_name, std::string_view key) const;
  // For the files that this one describes. Empty if they are not encrypted.
  std::string inner_passphrase() const { return text("cipher", "cipher-pass"); }

 private:
  std::string path_;
  std::map<std::string, Section, std::less<>> sections_;
};

// Whether the file, or else its twin, begins as an encrypted one does.
bool is_encrypted_info(const ObjectStore& store, const std::string& key);

}  // namespace walsift
