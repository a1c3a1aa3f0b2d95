#include "storage/repository/pgbackrest_info.h"

#include <fmt/core.h>

#include <nlohmann/json.hpp>
#include <ranges>
#include <utility>

#include "base/ascii.h"
#include "base/json_depth.h"
#include "base/option_names.h"
#include "storage/backup/file_list.h"
#include "storage/io/cipher.h"
#include "storage/io/digest_check.h"
#include "storage/io/patience.h"

namespace walsift {
namespace {

constexpr std::size_t kMaxInfoSize = std::size_t{1} << 30;
constexpr std::size_t kMaxInfoKey = 4096;
constexpr std::size_t kMaxInfoLine = std::size_t{16} << 20;  // one may list a file's bad pages
constexpr std::string_view kKnownFormat = "5";
constexpr std::string_view kSaltedMagic = "Salted__";
constexpr std::string_view kNewerCipherMagic = "PGBR";
std::string restore_instead() {
  return worded(
      "Read its WAL through <restore-command>, and restore a backup with pgBackRest to name it with "
      "<base-backup>.");
}

// A key may hold an equals sign too, so the value begins after the first one that JSON follows.
std::size_t find_value(std::string_view line) {
  std::size_t at = line.find('=');
  while (at <= kMaxInfoKey && line.find('=', at + 1) != std::string_view::npos &&
         !nlohmann::json::accept(line.substr(at + 1)))
    at = line.find('=', at + 1);
  return at;
}

void append_json_key(std::string& to, std::string_view key) {
  constexpr std::string_view kEscaped = "\"\\\b\f\r\t", kLetters = "\"\\bfrt";
  to += '"';
  for (const char c : key) {
    const std::size_t escape = kEscaped.find(c);
    if (escape != std::string_view::npos) to += '\\';
    to += escape != std::string_view::npos ? kLetters[escape] : c;
  }
  to += "\":";
}

// The checksum is that of the content respelt as one JSON object, with no blanks and without the checksum.
class ChecksummedText {
 public:
  void add(std::string_view section, std::string_view key, std::string_view value) {
    if (section == "backrest" && key == "backrest-checksum") return;
    if (section_) text_ += section_ == section ? "," : "},";
    if (std::exchange(section_, section) != section) {
      append_json_key(text_, section);
      text_ += '{';
    }
    append_json_key(text_, key);
    text_ += value;
  }
  Bytes finish() { return to_bytes(text_ += "}}"); }

 private:
  std::string text_ = "{";
  std::optional<std::string_view> section_;
};

Error damaged_info(const std::string& path, std::string_view cause) {
  return Error(fmt::format("\"{}\" is damaged: {}", path, cause),
               "Put a good copy of the file in its place.");
}

std::string decrypted_info(const std::string& stored, const std::string& path,
                           const std::vector<std::string>& passphrases) {
  for (const std::string& passphrase : passphrases) {
    try {
      std::string text = read_all(*decrypt_aes_cbc(memory_stream(path, stored), passphrase), kMaxInfoSize);
      if (text.starts_with("[backrest]")) return text;
    } catch (const DecryptionError&) {
      continue;
    }
  }
  throw Error(passphrases.empty()
                  ? fmt::format("\"{}\" is encrypted, and no passphrase was given", path)
                  : fmt::format("the passphrase does not open \"{}\", or that file is damaged", path),
              worded("Put the repository's repo1-cipher-pass in PGBACKREST_REPO1_CIPHER_PASS, or in a file "
                     "for <key-file>. "
                     "If stanzas differ in it, name REPOSITORY/archive/STANZA."));
}

PgBackRestInfo read_info(const ObjectStore& store, const std::string& key,
                         const std::vector<std::string>& passphrases) {
  const std::string path = store.path(key);
  const std::string stored = read_all(*store.open(key), kMaxInfoSize);
  if (stored.starts_with(kNewerCipherMagic)) {
    throw Error(fmt::format("\"{}\" is in a newer format of pgBackRest than {}, the one that walsift reads",
                            path, kKnownFormat),
                restore_instead());
  }
  if (!stored.starts_with(kSaltedMagic)) return {stored, path};
  return {decrypted_info(stored, path, passphrases), path};
}

}  // namespace

PgBackRestInfo::PgBackRestInfo(std::string_view text, const std::string& path) : path_(path) {
  ChecksummedText checksummed;
  std::string_view name;
  std::size_t lines = 0;
  for (const auto part : std::views::split(text, '\n')) {
    const std::string_view line = trim({part.begin(), part.end()});
    if (line.empty()) continue;
    if (++lines > kMaxListedFiles || line.size() > kMaxInfoLine)
      throw damaged_info(path, "it has more or longer lines than any server would need");
    if (line.starts_with('[') && line.ends_with(']')) {
      name = line.substr(1, line.size() - 2);
      continue;
    }
    const std::size_t equals = find_value(line);
    if (equals > kMaxInfoKey || name.size() > kMaxInfoKey) throw damaged_info(path, "a line is no KEY=VALUE");
    const std::string_view key = line.substr(0, equals), value = line.substr(equals + 1);
    if (!is_shallow_json(value)) throw damaged_info(path, "a value is nested too deeply");
    sections_[std::string(name)][std::string(key)] = value;
    checksummed.add(name, key, value);
  }
  const auto format = section("backrest").find("backrest-format");
  if (format != section("backrest").end() && format->second != kKnownFormat) {
    throw Error(fmt::format("\"{}\" is in format {:.10} of pgBackRest, and walsift reads format {}", path,
                            format->second, kKnownFormat),
                restore_instead());
  }
  try {
    check_digest(checksummed.finish(), path, "SHA1", this->text("backrest", "backrest-checksum"));
  } catch (const ChecksumError&) {
    throw damaged_info(path, "it does not have its own checksum");
  }
}

std::optional<PgBackRestInfo> PgBackRestInfo::load(const ObjectStore& store, const std::string& key,
                                                   const std::vector<std::string>& passphrases) {
  std::optional<Error> failure;
  for (const std::string& twin : {key, key + ".copy"}) {
    if (!store.stat(twin)) continue;
    try {
      return read_info(store, twin, passphrases);
    } catch (const Interruption&) {
      throw;
    } catch (const Error& error) {
      if (!failure) failure = error;
    }
  }
  if (failure) throw Error(*failure);
  return std::nullopt;
}

const PgBackRestInfo::Section& PgBackRestInfo::section(std::string_view name) const {
  static const Section kNone;
  const auto found = sections_.find(name);
  return found != sections_.end() ? found->second : kNone;
}

std::string PgBackRestInfo::text(std::string_view section_name, std::string_view key) const {
  const Section& values = section(section_name);
  const auto found = values.find(key);
  if (found == values.end()) return {};
  const nlohmann::json value = nlohmann::json::parse(found->second, nullptr, false);
  return value.is_string() ? value.get<std::string>() : "";
}

bool is_encrypted_info(const ObjectStore& store, const std::string& key) {
  for (const std::string& twin : {key, key + ".copy"}) {
    if (!store.stat(twin)) continue;
    const std::string head = read_all(*store.open(twin, {0, kSaltedMagic.size()}), kSaltedMagic.size());
    if (head == kSaltedMagic || head.starts_with(kNewerCipherMagic)) return true;
    if (head.starts_with("[backres")) return false;
  }
  return false;
}

}  // namespace walsift
