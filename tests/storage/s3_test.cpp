#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "storage/s3/piece_cache.h"
#include "storage/s3/s3_endpoint.h"
#include "storage/s3/s3_xml.h"

namespace walsift {
namespace {

using testing::ElementsAre;
using testing::Pair;

// Only the text of these URLs is looked at: no request is made.
TEST(S3Endpoint, SpellsUrlsInTheFormThatIsSigned) {
  S3Endpoint endpoint{.bucket = "b", .region = "eu-west-1", .bucket_in_host = true};
  EXPECT_EQ(endpoint.url("a b+c/é~", {}), "https://b.s3.eu-west-1.amazonaws.com/a%20b%2Bc/%C3%A9~");
  EXPECT_EQ(endpoint.url("", {{"prefix", ""}, {"delimiter", "/"}}),
            "https://b.s3.eu-west-1.amazonaws.com/?delimiter=%2F&prefix=");
  endpoint = {.bucket = "b", .base = "http://127.0.0.1:9000/s3"};
  EXPECT_EQ(endpoint.url("k?#", {}), "http://127.0.0.1:9000/s3/b/k%3F%23");
}

TEST(AwsFile, HasNestedSettingsAndValuesWithSigns) {
  auto sections = parse_aws_file(
      "[services  \"my own\"]\ns3 =\n  endpoint_url = http://h:1\n# note\nRegion: r\n[default]\n  key = "
      "a=b#c\n");
  EXPECT_THAT(sections["services my own"],
              ElementsAre(Pair("region", "r"), Pair("s3", ""), Pair("s3.endpoint_url", "http://h:1")));
  EXPECT_THAT(sections["default"], ElementsAre(Pair("key", "a=b#c")));
  EXPECT_THAT([] { parse_aws_file("[default]\nhunter2\n"); },
              testing::ThrowsMessage<Error>(
                  testing::AllOf(testing::HasSubstr("line 2"), testing::Not(testing::HasSubstr("hunter2")))));
}

TEST(S3Listing, CountsOnlyIfItIsWhole) {
  const std::string xml =
      "<ListBucketResult "
      "xmlns='x'><IsTruncated>true</IsTruncated><NextContinuationToken>t</NextContinuationToken>"
      "<Contents><Key> a&amp;b</Key><ETag>&quot;e&quot;</ETag><Size>5</Size><LastModified>m</LastModified>"
      "</Contents><CommonPrefixes><Prefix>f/</Prefix></CommonPrefixes></ListBucketResult>";
  const S3ListingPage page = parse_s3_listing(xml).value_or(S3ListingPage{});
  EXPECT_THAT(page.content.objects, ElementsAre(testing::FieldsAre(" a&b", 5U, "e 5 m")));
  EXPECT_THAT(page.content.folders, ElementsAre("f/"));
  EXPECT_EQ(page.next_token, "t");
  for (std::size_t size = 0; size + 1 < xml.size(); ++size)
    EXPECT_FALSE(parse_s3_listing(xml.substr(0, size))) << size;
  EXPECT_FALSE(parse_s3_listing("<ListBucketResult><IsTruncated>true</IsTruncated></ListBucketResult>"));
}

class PieceCacheTest : public testing::Test {
 protected:
  std::string read(const std::string& name, ByteRange range) {
    const auto fetch = [&](ByteRange missing) {
      fetched_.emplace_back(missing.offset, missing.size);
      return S3Part{content_.substr(missing.offset, missing.size), etag_, content_.size()};
    };
    return cache_.read(name, range, fetch).bytes;
  }

  PieceCache cache_{16 * 4096};
  std::string content_ = "0123456789", etag_ = "1";
  std::vector<std::pair<std::uint64_t, std::uint64_t>> fetched_;
};

TEST_F(PieceCacheTest, FetchesOnlyWhatItLacks) {
  EXPECT_EQ(read("a", {4, 3}), "456");
  EXPECT_EQ(read("a", {0, 100}), "0123");
  EXPECT_EQ(read("a", {5, 100}), "56");
  EXPECT_EQ(read("a", {7, 100}), "789");
  EXPECT_EQ(read("a", {10, 100}), "");
  EXPECT_THAT(fetched_, ElementsAre(Pair(4U, 3U), Pair(0U, 4U), Pair(7U, 100U)));
}

TEST_F(PieceCacheTest, ForgetsAnObjectThatHasChanged) {
  read("a", {0, 4});
  content_ = "abcdefghij";
  cache_.expect("a", "1");
  EXPECT_EQ(read("a", {0, 4}), "0123");
  cache_.expect("a", etag_ = "2");
  EXPECT_EQ(read("a", {0, 4}), "abcd");
  content_ = "ABCDEFGHIJ";
  etag_ = "3";
  read("a", {4, 4});
  EXPECT_EQ(read("a", {0, 4}), "ABCD");
}

TEST_F(PieceCacheTest, DropsTheOldestWhenItIsFull) {
  for (int number = 0; number <= 16; ++number) read(std::to_string(number), {0, 10});
  fetched_.clear();
  read("1", {0, 10});
  EXPECT_THAT(fetched_, ElementsAre());
  EXPECT_EQ(read("0", {0, 10}), content_);
  EXPECT_EQ(fetched_.size(), 1U);
}

}  // namespace
}  // namespace walsift
