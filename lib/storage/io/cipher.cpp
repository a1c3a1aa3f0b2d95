#include "storage/io/cipher.h"

#include <fmt/core.h>
#include <openssl/evp.h>
#include <sodium.h>

#include <algorithm>
#include <new>

#include "base/buffer.h"

namespace walsift {
namespace {

class DecryptedStream : public ByteStream {
 public:
  explicit DecryptedStream(StreamPtr stored) : ByteStream(stored->path()), stored_(std::move(stored)) {}

  std::size_t read(std::span<std::uint8_t> into) final {
    std::size_t done = 0;
    while (done < into.size() && !(pending_.empty() && ended_)) {
      if (pending_.empty()) {
        plain_.clear();
        ended_ = decrypt_more(plain_);
        pending_ = plain_.bytes();
      }
      const std::size_t count = std::min(into.size() - done, pending_.size());
      std::copy_n(pending_.data(), count, into.data() + done);
      pending_ = pending_.subspan(count);
      done += count;
    }
    return done;
  }

 protected:
  // Valid until the next call.
  Bytes take(std::size_t count) {
    std::uint8_t* const data = sealed_.prepare(count);
    return {data, stored_->read({data, count})};
  }

  [[noreturn]] void fail(std::string_view cause) const {
    throw DecryptionError(fmt::format("\"{}\" cannot be decrypted: {}", path(), cause),
                          "If other files can, put a good copy of this one in its place.");
  }

 private:
  // True if that was the last of it.
  virtual bool decrypt_more(Buffer& plain) = 0;

  StreamPtr stored_;
  Buffer sealed_, plain_;
  Bytes pending_;
  bool ended_ = false;
};

class AesCbcStream final : public DecryptedStream {
 public:
  AesCbcStream(StreamPtr stored, const std::string& passphrase, SaltHeader header)
      : DecryptedStream(std::move(stored)) {
    constexpr std::size_t kSaltSize = 8;
    const std::string_view word = header == SaltHeader::kPresent ? "Salted__" : "";
    const Bytes head = take(word.size() + kSaltSize);
    if (head.size() < word.size() + kSaltSize) fail("it is cut off");
    if (!as_text(head).starts_with(word)) fail("it does not begin as an encrypted file does");
    std::array<std::uint8_t, EVP_MAX_KEY_LENGTH> key{};
    std::array<std::uint8_t, EVP_MAX_IV_LENGTH> vector{};
    if (!context_ ||
        EVP_BytesToKey(EVP_aes_256_cbc(), EVP_sha1(), &head[word.size()], to_bytes(passphrase).data(),
                       static_cast<int>(passphrase.size()), 1, key.data(), vector.data()) == 0 ||
        EVP_DecryptInit_ex(context_.get(), EVP_aes_256_cbc(), nullptr, key.data(), vector.data()) != 1) {
      throw std::bad_alloc();
    }
  }

 private:
  static constexpr std::size_t kStep = std::size_t{32} << 10, kCipherBlock = 16;

  bool decrypt_more(Buffer& plain) override {
    const Bytes sealed = take(kStep);
    int count = 0;
    EVP_DecryptUpdate(context_.get(), plain.prepare(kStep + kCipherBlock), &count, sealed.data(),
                      static_cast<int>(sealed.size()));
    plain.advance(static_cast<std::size_t>(count));
    if (sealed.size() == kStep) return false;
    if (sealed.size() % kCipherBlock != 0) fail("it is cut off");
    if (EVP_DecryptFinal_ex(context_.get(), plain.prepare(kCipherBlock), &count) != 1) {
      fail("the passphrase is wrong, or the file is damaged");
    }
    plain.advance(static_cast<std::size_t>(count));
    return true;
  }

  std::unique_ptr<EVP_CIPHER_CTX, void (*)(EVP_CIPHER_CTX*)> context_{EVP_CIPHER_CTX_new(),
                                                                      EVP_CIPHER_CTX_free};
};

class SodiumStream final : public DecryptedStream {
 public:
  SodiumStream(StreamPtr stored, const SodiumKey& key) : DecryptedStream(std::move(stored)) {
    static const int kStatus = sodium_init();
    if (kStatus < 0) throw Error("libsodium could not start");
    const Bytes head = take(crypto_secretstream_xchacha20poly1305_HEADERBYTES);
    if (head.size() < crypto_secretstream_xchacha20poly1305_HEADERBYTES) fail("it is cut off");
    crypto_secretstream_xchacha20poly1305_init_pull(&state_, head.data(), key.data());
  }

 private:
  static constexpr std::size_t kChunk = 8192, kSeal = crypto_secretstream_xchacha20poly1305_ABYTES;

  bool decrypt_more(Buffer& plain) override {
    const Bytes sealed = take(kChunk + kSeal);
    if (sealed.size() < kSeal) fail("it is cut off");
    unsigned char tag = 0;
    if (crypto_secretstream_xchacha20poly1305_pull(&state_, plain.prepare(kChunk), nullptr, &tag,
                                                   sealed.data(), sealed.size(), nullptr, 0) != 0) {
      fail("the key is wrong, or the file is damaged");
    }
    plain.advance(sealed.size() - kSeal);
    if (tag != crypto_secretstream_xchacha20poly1305_TAG_FINAL) return false;
    if (!take(1).empty()) fail("it goes on after its last chunk");
    return true;
  }

  crypto_secretstream_xchacha20poly1305_state state_{};
};

}  // namespace

StreamPtr decrypt_aes_cbc(StreamPtr stored, const std::string& passphrase, SaltHeader header) {
  return std::make_unique<AesCbcStream>(std::move(stored), passphrase, header);
}

StreamPtr decrypt_sodium(StreamPtr stored, const SodiumKey& key) {
  return std::make_unique<SodiumStream>(std::move(stored), key);
}

}  // namespace walsift
