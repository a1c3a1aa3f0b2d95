#include "sink/columnar/hash_key.h"

#include <openssl/core_names.h>
#include <openssl/evp.h>

#include <cstdlib>
#include <memory>

#include "base/digits.h"
#include "base/error.h"

namespace walsift {
namespace {

using MacContext = std::unique_ptr<EVP_MAC_CTX, void (*)(EVP_MAC_CTX*)>;

void check_hmac(bool succeeded) {
  if (!succeeded) throw Error("OpenSSL could not hash a value", "Check that it offers HMAC with SHA-256.");
}

MacContext start_hmac(Bytes key) {
  const std::unique_ptr<EVP_MAC, void (*)(EVP_MAC*)> mac(EVP_MAC_fetch(nullptr, "HMAC", nullptr),
                                                         EVP_MAC_free);
  check_hmac(mac != nullptr);
  MacContext context(EVP_MAC_CTX_new(mac.get()), EVP_MAC_CTX_free);
  std::string digest = "SHA256";
  const std::array parameters = {OSSL_PARAM_construct_utf8_string(OSSL_MAC_PARAM_DIGEST, digest.data(), 0),
                                 OSSL_PARAM_construct_end()};
  check_hmac(context && EVP_MAC_init(context.get(), key.data(), key.size(), parameters.data()) == 1);
  return context;
}

// A file of variables may have been saved with CRLF.
std::string take_hash_key() {
  // NOLINTBEGIN(concurrency-mt-unsafe)
  const char* const found = std::getenv("WALSIFT_HASH_KEY");
  std::string key = found != nullptr ? found : "";
  if (found != nullptr) ::unsetenv("WALSIFT_HASH_KEY");
  // NOLINTEND(concurrency-mt-unsafe)
  return key.substr(0, key.find_last_not_of("\r\n") + 1);
}

}  // namespace

const HashKey& HashKey::of_process() {
  static const HashKey kKey(take_hash_key());
  return kKey;
}

std::string HashKey::id() const {
  if (key_.empty()) {
    throw UsageError("a column is to be hashed, and WALSIFT_HASH_KEY is not set",
                     "Set it to a long secret, such as `openssl rand -hex 32` prints, and keep that.");
  }
  return {hash("the key of walsift's hashes").data(), 8};
}

// To set the key costs more than to hash a short value, so each thread does it once.
HashKey::Digest HashKey::hash(std::string_view text) const {
  thread_local const MacContext kContext = start_hmac(to_bytes(key_));
  std::array<std::uint8_t, 32> bytes{};
  std::size_t size = 0;
  check_hmac(EVP_MAC_init(kContext.get(), nullptr, 0, nullptr) == 1 &&
             EVP_MAC_update(kContext.get(), to_bytes(text).data(), text.size()) == 1 &&
             EVP_MAC_final(kContext.get(), bytes.data(), &size, bytes.size()) == 1);
  Digest digest{};
  write_hex(digest.data(), bytes);
  return digest;
}

}  // namespace walsift
