#include "sink/export/sealing.h"

#include <openssl/evp.h>
#include <openssl/rand.h>

#include <algorithm>
#include <memory>
#include <optional>
#include <vector>

#include "base/digits.h"
#include "base/error.h"
#include "base/log.h"
#include "rows/values/value_choice.h"
#include "sink/columnar/hash_key.h"

namespace walsift {
namespace {

using namespace std::string_view_literals;

constexpr int kNonceSize = 12, kTagSize = 16;
static_assert(kNonceSize + kTagSize == Sealer::kOverhead);

// A snapshot has a line for each row, and no string in it has a bare quote.
constexpr std::string_view kDefaultMark = R"({"form":")", kSealedLine = "sealed ";

using Cipher = std::unique_ptr<EVP_CIPHER_CTX, void (*)(EVP_CIPHER_CTX*)>;

void check_openssl(int status) {
  if (status != 1) throw Error("OpenSSL could not encrypt a value", "Check that it offers AES-256-GCM.");
}

Cipher run_cipher(bool encrypts, const SealingKey& key, const std::uint8_t* nonce, Bytes in,
                  std::uint8_t* out) {
  Cipher cipher(EVP_CIPHER_CTX_new(), EVP_CIPHER_CTX_free);
  int size = 0;
  check_openssl(
      EVP_CipherInit_ex(cipher.get(), EVP_aes_256_gcm(), nullptr, key.data(), nonce, encrypts ? 1 : 0));
  check_openssl(EVP_CipherUpdate(cipher.get(), out, &size, in.data(), static_cast<int>(in.size())));
  return cipher;
}

// No value's text has a zero byte, so no exported hash is this one.
SealingKey key_for_defaults() {
  const HashKey::Digest digest = HashKey::of_process().hash("\0the key of walsift's defaults"sv);
  SealingKey key{};
  std::ranges::copy(to_bytes({digest.data(), key.size()}), key.begin());
  return key;
}

std::string_view take_line(std::string_view& text) {
  const std::string_view line = text.substr(0, text.find('\n'));
  text.remove_prefix(std::min(line.size() + 1, text.size()));
  return line;
}

std::optional<std::string> opened_line(std::string_view hex) {
  long size = 0;  // NOLINT(google-runtime-int): OpenSSL's
  const std::unique_ptr<std::uint8_t, void (*)(std::uint8_t*)> sealed(
      OPENSSL_hexstr2buf(std::string(hex).c_str(), &size), [](std::uint8_t* bytes) { OPENSSL_free(bytes); });
  if (!sealed || size < kNonceSize + kTagSize || !HashKey::of_process().is_set()) return std::nullopt;
  std::vector<std::uint8_t> line(static_cast<std::size_t>(size - kNonceSize - kTagSize));
  if (!open_value(key_for_defaults(), {sealed.get(), static_cast<std::size_t>(size)}, line))
    return std::nullopt;
  return std::string(as_text(line));
}

}  // namespace

SealingKey random_sealing_key() {
  SealingKey key{};
  check_openssl(RAND_bytes(key.data(), static_cast<int>(key.size())));
  return key;
}

Buffer seal_value(const SealingKey& key, Bytes value) {
  Buffer sealed;
  std::uint8_t* const nonce = sealed.extend(value.size() + Sealer::kOverhead);
  std::uint8_t* const tag = nonce + kNonceSize + value.size();
  check_openssl(RAND_bytes(nonce, kNonceSize));
  const Cipher cipher = run_cipher(true, key, nonce, value, nonce + kNonceSize);
  int size = 0;
  check_openssl(EVP_CipherFinal_ex(cipher.get(), tag, &size));
  check_openssl(EVP_CIPHER_CTX_ctrl(cipher.get(), EVP_CTRL_GCM_GET_TAG, kTagSize, tag));
  return sealed;
}

bool open_value(const SealingKey& key, Bytes sealed, std::span<std::uint8_t> value) {
  const Cipher cipher =
      run_cipher(false, key, sealed.data(), sealed.subspan(kNonceSize, value.size()), value.data());
  std::array<std::uint8_t, kTagSize> tag{};
  std::ranges::copy(sealed.last(kTagSize), tag.begin());
  check_openssl(EVP_CIPHER_CTX_ctrl(cipher.get(), EVP_CTRL_GCM_SET_TAG, kTagSize, tag.data()));
  int size = 0;
  return EVP_CipherFinal_ex(cipher.get(), tag.data(), &size) == 1;
}

std::string with_sealed_defaults(std::string_view state) {
  Buffer out;
  while (!state.empty()) {
    const std::string_view line = take_line(state);
    if (line.find(kDefaultMark) == std::string_view::npos) {
      out.append(line);
    } else {
      out.append(kSealedLine);
      append_hex(out, to_bytes(seal_value(key_for_defaults(), to_bytes(line)).text()));
    }
    out.append('\n');
  }
  return std::string(out.text());
}

std::string with_opened_defaults(std::string_view state) {
  std::string out;
  for (std::string_view rest = state; !rest.empty(); out += '\n') {
    const std::string_view line = take_line(rest);
    if (!line.starts_with(kSealedLine)) {
      out += line;
    } else if (const std::optional<std::string> row = opened_line(line.substr(kSealedLine.size()))) {
      out += *row;
    } else {
      log_warning(
          "warning",
          "the export's saved catalog needs the WALSIFT_HASH_KEY that it was written with, so the catalog "
          "is taken from the source");
      return std::string(state.substr(0, state.find("\n{") + 1));
    }
  }
  return out;
}

}  // namespace walsift
