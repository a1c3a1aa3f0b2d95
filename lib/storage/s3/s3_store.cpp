#include "storage/s3/s3_store.h"

#include <fmt/core.h>

#include <algorithm>
#include <functional>
#include <set>

#include "base/ascii.h"
#include "base/bytes.h"
#include "storage/s3/s3_fetcher.h"

namespace walsift {
namespace {

// Asks for little at first, since many readers want only a header, and for ever more while they read on.
class S3Stream final : public ByteStream {
 public:
  S3Stream(std::string path, std::shared_ptr<S3Fetcher> fetcher, std::string key, ByteRange range)
      : ByteStream(std::move(path)),
        fetcher_(std::move(fetcher)),
        key_(std::move(key)),
        next_(std::min(range.offset, kFurthest)),
        end_(next_ + std::min(range.size, kFurthest - next_)),
        piece_size_(range.size <= kMaxS3Piece ? kMaxS3Piece : kFirstPiece) {}

  std::size_t read(std::span<std::uint8_t> into) override {
    std::size_t done = 0;
    while (done < into.size() && (!pending_.empty() || fetch(into.size() - done))) {
      const std::size_t count = std::min(into.size() - done, pending_.size());
      std::copy_n(pending_.data(), count, into.data() + done);
      pending_ = pending_.subspan(count);
      done += count;
    }
    return done;
  }

  void skip(std::uint64_t count) override {
    const std::size_t held = std::min<std::uint64_t>(count, pending_.size());
    pending_ = pending_.subspan(held);
    next_ += std::min(count - held, end_ - next_);
    if (count - held < kFirstPiece) return;
    piece_size_ = kFirstPiece;
    streak_ = 0;
  }

 private:
  static constexpr std::uint64_t kFirstPiece = std::uint64_t{256} << 10, kFurthest = std::uint64_t{1} << 62;
  static constexpr std::uint64_t kPiecesAhead = 6;

  bool fetch(std::uint64_t wanted) {
    if (next_ >= end_) return false;
    const std::uint64_t size = std::min({std::max(wanted, piece_size_), kMaxS3Piece, end_ - next_});
    if (streak_ >= kMaxS3Piece) fetch_ahead(next_ + size);
    part_ = fetcher_->read(key_, {next_, size});
    // Its size is known from the first piece on, so an object that ends sooner is another one.
    if (etag_ && (part_.bytes.empty() || part_.etag != *etag_)) {
      throw Interruption(fmt::format("\"{}\" was replaced while it was read", path()), "Run it again.");
    }
    etag_ = part_.etag;
    pending_ = to_bytes(part_.bytes);
    next_ += pending_.size();
    end_ = std::clamp(part_.object_size.value_or(next_), next_, end_);
    streak_ += pending_.size();
    piece_size_ = std::min(4 * piece_size_, kMaxS3Piece);
    return !pending_.empty();
  }

  void fetch_ahead(std::uint64_t from) {
    const std::uint64_t until = std::min(end_, from + std::min(streak_, kPiecesAhead * kMaxS3Piece));
    for (ahead_ = std::max(ahead_, from); ahead_ < until; ahead_ += kMaxS3Piece) {
      fetcher_->prefetch(key_, {ahead_, std::min(kMaxS3Piece, end_ - ahead_)});
    }
  }

  std::shared_ptr<S3Fetcher> fetcher_;
  std::string key_;
  std::uint64_t next_, end_, piece_size_;
  std::uint64_t streak_ = 0;  // bytes since the last leap
  std::uint64_t ahead_ = 0;   // how far prefetching was asked for
  std::optional<std::string> etag_;
  S3Part part_;
  Bytes pending_;
};

class S3Store final : public ObjectStore {
 public:
  S3Store(const std::string& bucket, const std::string& prefix, const Patience& patience)
      : ObjectStore(fmt::format("s3://{}/{}", bucket, prefix)),
        prefix_(prefix),
        fetcher_(std::make_shared<S3Fetcher>(bucket, patience)) {}

  bool is_remote() const override { return true; }

 private:
  // Consoles mark folders with empty objects. Neither those nor names that no tool writes are passed on.
  void take_children(const std::string& folder, S3ListingPage page, FolderContent& content) const {
    const std::string parent = prefix_ + folder;
    const auto is_child = [&](std::string_view key) {
      return consume(key, parent) && !key.empty() && key != "." && key != ".." &&
             key.find('/') == std::string_view::npos;
    };
    for (ObjectInfo& object : page.content.objects) {
      if (!is_child(object.key)) continue;
      object.key.erase(0, prefix_.size());
      content.objects.push_back(std::move(object));
    }
    for (const std::string_view key : page.content.folders) {
      if (key.ends_with('/') && is_child(key.substr(0, key.size() - 1))) {
        content.folders.emplace_back(key.substr(prefix_.size()));
      }
    }
  }

  // Goes on while `take` returns true. Even a page that is not the last may be empty.
  void list_pages(const std::string& stem, const std::string& after,
                  const std::function<bool(S3ListingPage)>& take) const {
    S3Query query{{"delimiter", "/"}, {"list-type", "2"}, {"prefix", prefix_ + stem}};
    if (!after.empty()) query["start-after"] = prefix_ + after;
    for (std::set<std::string> tokens;;) {
      S3ListingPage page = fetcher_->list(query);
      const std::string token = page.next_token;
      if (!take(std::move(page)) || token.empty()) return;
      if (!tokens.insert(token).second || tokens.size() > kMaxPages) {
        throw Interruption(fmt::format("the listing of \"{}\" does not end", path(stem)),
                           "Check that the server has S3's ListObjectsV2.");
      }
      query.erase("start-after");
      query["continuation-token"] = token;
    }
  }

  FolderContent list_folder(const std::string& folder, const std::string& after) const override {
    FolderContent content;
    list_pages(folder, after, [&](S3ListingPage page) {
      take_children(folder, std::move(page), content);
      return true;
    });
    return content;
  }

  // A HEAD has no body, so its 404 could be a proxy's. Of the keys that begin like this one, it is the first.
  std::optional<ObjectInfo> stat_object(const std::string& key) const override {
    std::optional<ObjectInfo> found;
    list_pages(key, {}, [&](const S3ListingPage& page) {
      for (const ObjectInfo& object : page.content.objects) {
        if (object.key == prefix_ + key) found = {key, object.size, object.version};
      }
      return page.content.objects.empty();
    });
    return found;
  }

  StreamPtr open_object(const std::string& key, ByteRange range) const override {
    return std::make_unique<S3Stream>(path(key), fetcher_, prefix_ + key, range);
  }

  void prefetch_object(const std::string& key, ByteRange range) const override {
    fetcher_->prefetch(prefix_ + key, range);
  }

  static constexpr std::size_t kMaxPages = 20'000;

  std::string prefix_;
  std::shared_ptr<S3Fetcher> fetcher_;
};

}  // namespace

Store open_s3_store(const std::string& bucket, std::string prefix, const Patience& patience) {
  prefix.erase(prefix.find_last_not_of('/') + 1);
  if (!prefix.empty()) prefix += '/';
  return std::make_shared<S3Store>(bucket, prefix, patience);
}

}  // namespace walsift
