#include "storage/io/digest_check.h"

#include <fmt/format.h>
#include <openssl/evp.h>
#include <strings.h>

#include <array>

namespace walsift {
namespace {

class ExpectedDigest {
 public:
  ExpectedDigest(std::string_view algorithm, std::string expected)
      : algorithm_(algorithm), expected_(std::move(expected)) {
    const EVP_MD* const kind = EVP_get_digestbyname(algorithm_.c_str());
    if (kind == nullptr || !context_ || EVP_DigestInit_ex(context_.get(), kind, nullptr) != 1) {
      throw Error(fmt::format("OpenSSL has no hash named \"{}\"", algorithm_));
    }
  }

  void add(Bytes bytes) { EVP_DigestUpdate(context_.get(), bytes.data(), bytes.size()); }

  void finish(const std::string& path) {
    std::array<std::uint8_t, EVP_MAX_MD_SIZE> digest{};
    unsigned size = 0;
    EVP_DigestFinal_ex(context_.get(), digest.data(), &size);
    const std::string actual = fmt::format("{:02x}", fmt::join(digest.data(), digest.data() + size, ""));
    if (strcasecmp(actual.c_str(), expected_.c_str()) == 0) return;
    throw ChecksumError(fmt::format("\"{}\" has the {} checksum {}, but was stored with {}", path, algorithm_,
                                    actual, expected_),
                        "Put a good copy of the file in its place.");
  }

 private:
  std::string algorithm_, expected_;
  std::unique_ptr<EVP_MD_CTX, void (*)(EVP_MD_CTX*)> context_{EVP_MD_CTX_new(), EVP_MD_CTX_free};
};

class DigestedStream final : public ByteStream {
 public:
  DigestedStream(StreamPtr content, ExpectedDigest digest)
      : ByteStream(content->path()), content_(std::move(content)), digest_(std::move(digest)) {}

  std::size_t read(std::span<std::uint8_t> into) override {
    if (ended_) return 0;
    const std::size_t count = content_->read(into);
    digest_.add(into.first(count));
    ended_ = count < into.size();
    if (ended_) digest_.finish(path());
    return count;
  }

 private:
  StreamPtr content_;
  ExpectedDigest digest_;
  bool ended_ = false;
};

}  // namespace

StreamPtr check_digest(StreamPtr content, std::string_view algorithm, std::string expected) {
  return std::make_unique<DigestedStream>(std::move(content), ExpectedDigest(algorithm, std::move(expected)));
}

void check_digest(Bytes content, const std::string& path, std::string_view algorithm, std::string expected) {
  ExpectedDigest digest(algorithm, std::move(expected));
  digest.add(content);
  digest.finish(path);
}

}  // namespace walsift
