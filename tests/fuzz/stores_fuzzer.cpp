// What comes from an object store: S3's answers, the AWS profile, and packed or encrypted bytes.

#include "storage/io/cipher.h"
#include "storage/io/inflate.h"
#include "storage/s3/aws_profile.h"
#include "storage/s3/s3_xml.h"
#include "support.h"

namespace walsift::fuzz {

void run(std::uint8_t mode, Bytes input) {
  enum Mode : std::uint8_t { kListing, kComplaint, kProfile, kSnappy, kBrotli, kAes, kSodium, kCount };
  constexpr std::size_t kLimit = std::size_t{1} << 20;
  const std::string_view text = as_text(input);
  const auto stored = [&] { return memory_stream("input", std::string(text)); };
  switch (mode % kCount) {
    case kListing: parse_s3_listing(text); break;
    case kComplaint: parse_s3_complaint(text); break;
    case kProfile: parse_aws_file(text); break;
    case kSnappy: read_all(*inflate_as(stored(), "snappy"), kLimit); break;
    case kBrotli: read_all(*inflate_as(stored(), "brotli"), kLimit); break;
    case kAes: read_all(*decrypt_aes_cbc(stored(), "sesame", SaltHeader::kAbsent), kLimit); break;
    default: read_all(*decrypt_sodium(stored(), {}), kLimit);
  }
}

}  // namespace walsift::fuzz
