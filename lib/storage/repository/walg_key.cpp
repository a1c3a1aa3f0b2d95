#include "storage/repository/walg_key.h"

#include <fmt/core.h>
#include <sodium.h>

#include <algorithm>
#include <array>
#include <utility>

#include "base/ascii.h"
#include "base/bytes.h"
#include "base/option_names.h"
#include "storage/io/cipher.h"
#include "storage/io/codec.h"
#include "storage/repository/tools.h"

namespace walsift {
namespace {

constexpr std::size_t kMinTextKeySize = 25;
std::string use_walg_itself() {
  return worded(
      "Read its WAL with <restore-command> 'wal-g wal-fetch %f %p', and name a folder from `wal-g "
      "backup-fetch` "
      "with <base-backup>.");
}

struct ForeignEncryption {
  const char* variable;
  const char* name;
};
constexpr std::array kForeignEncryptions = {
    ForeignEncryption{"WALG_PGP_KEY", "PGP"},
    ForeignEncryption{"WALG_PGP_KEY_PATH", "PGP"},
    ForeignEncryption{"WALG_GPG_KEY_ID", "PGP"},
    ForeignEncryption{"WALG_ENVELOPE_PGP_KEY", "PGP and a KMS"},
    ForeignEncryption{"WALG_ENVELOPE_PGP_KEY_PATH", "PGP and a KMS"},
    ForeignEncryption{"WALG_CSE_KMS_ID", "a KMS"},
    ForeignEncryption{"YC_CSE_KMS_KEY_ID", "a KMS"},
};

SodiumKey sodium_key(std::string_view text, const std::string& transform) {
  SodiumKey key{};
  std::size_t size = 0;
  if (transform.empty() || transform == "none") {
    std::ranges::copy(text.substr(0, key.size()), key.begin());
    if (text.size() >= kMinTextKeySize) return key;
    throw Error(
        fmt::format("the libsodium key has fewer than {} bytes, which WAL-G does not take", kMinTextKeySize));
  }
  if (transform != "hex" && transform != "base64")
    throw Error("WALG_LIBSODIUM_KEY_TRANSFORM is none of base64, hex and none");
  const int status =
      transform == "hex"
          ? sodium_hex2bin(key.data(), key.size(), text.data(), text.size(), nullptr, &size, nullptr)
          : sodium_base642bin(key.data(), key.size(), text.data(), text.size(), nullptr, &size, nullptr,
                              sodium_base64_VARIANT_ORIGINAL);
  if (status == 0 && size == key.size()) return key;
  throw Error(fmt::format("the libsodium key is not {} bytes in {}, as WALG_LIBSODIUM_KEY_TRANSFORM says",
                          key.size(), transform));
}

bool belies_its_suffix(std::string_view path, std::string_view head) {
  constexpr std::array<std::pair<std::string_view, std::string_view>, 4> kMagics = {
      {{".lz4", "\x04\x22\x4D\x18"}, {".zst", "\x28\xB5\x2F\xFD"}, {".lzma", "\x5D"}, {".gz", "\x1F\x8B"}}};
  return std::ranges::any_of(kMagics, [&](const auto& magic) {
    return path.ends_with(magic.first) && head.size() >= magic.second.size() &&
           !head.starts_with(magic.second);
  });
}

class UnencryptedCheck final : public ByteStream {
 public:
  explicit UnencryptedCheck(StreamPtr stored) : ByteStream(stored->path()), stored_(std::move(stored)) {}

  std::size_t read(std::span<std::uint8_t> into) override {
    const std::size_t count = stored_->read(into);
    if (!std::exchange(has_begun_, true)) check(into.first(count));
    return count;
  }

  void skip(std::uint64_t count) override {
    has_begun_ = true;
    stored_->skip(count);
  }

 private:
  void check(Bytes head) const {
    if (looks_like_pgp(head)) refuse("PGP");
    if (!belies_its_suffix(path(), as_text(head))) return;
    for (const ForeignEncryption& encryption : kForeignEncryptions) {
      if (!environment_value(encryption.variable).empty()) refuse(encryption.name);
    }
    throw DecryptionError(
        fmt::format("\"{}\" is encrypted or damaged, and no key was given", path()),
        worded("Put the repository's key in WALG_LIBSODIUM_KEY, or in a file for <key-file>."));
  }

  [[noreturn]] void refuse(std::string_view kind) const {
    throw DecryptionError(
        fmt::format("\"{}\" is encrypted with {}, which walsift does not read", path(), kind),
        use_walg_itself());
  }

  StreamPtr stored_;
  bool has_begun_ = false;
};

}  // namespace

StreamFilter walg_decryption(const std::string& key_file) {
  std::string text = key_file.empty() ? environment_value("WALG_LIBSODIUM_KEY") : "";
  const std::string path = key_file.empty() ? environment_value("WALG_LIBSODIUM_KEY_PATH") : key_file;
  if (text.empty() && !path.empty()) text = std::string(trim(read_key_file(path)));
  if (text.empty())
    return [](StreamPtr stored) { return std::make_unique<UnencryptedCheck>(std::move(stored)); };
  return [key = sodium_key(text, environment_value("WALG_LIBSODIUM_KEY_TRANSFORM"))](StreamPtr stored) {
    return decrypt_sodium(std::move(stored), key);
  };
}

}  // namespace walsift
