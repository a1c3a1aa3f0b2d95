#pragma once

#include <map>
#include <random>
#include <string>
#include <vector>

#include "base/crc32c.h"
#include "pg/record/record.h"
#include "pg/record/wal_page_header.h"
#include "storage/archive/file_names.h"
#include "storage/scratch_folder.h"

namespace walsift {

struct BuiltRecord {
  std::uint64_t lsn;
  std::string bytes;

  bool operator==(const BuiltRecord&) const = default;
  friend void PrintTo(const BuiltRecord& record, std::ostream* out) {
    *out << record.bytes.size() << " bytes at " << Lsn{record.lsn}.text();
  }
};

// Lays records out in pages and segments as a server does.
class WalBuilder {
 public:
  // The second segment opens a new upper half of the LSN.
  explicit WalBuilder(std::uint32_t segment_size = 1 << 20, unsigned seed = 1)
      : segment_size_(segment_size), begin_((std::uint64_t{5} << 32) - segment_size), random_(seed) {}

  std::uint64_t begin() const { return begin_; }
  std::uint64_t position() const { return begin_ + data_.size(); }
  const std::vector<BuiltRecord>& records() const { return records_; }
  std::size_t below(std::size_t bound) { return random_() % bound; }

  std::uint64_t add(std::size_t size, Rmgr rmgr = Rmgr::kHeap, std::uint8_t info = 0) {
    return seal(std::string(size, static_cast<char>(1 + below(255))), rmgr, info);
  }

  std::uint64_t add(Xid xid, Rmgr rmgr, std::uint8_t info, const std::string& body) {
    std::string header(RawRecord::kHeaderSize, '\0');
    store(reinterpret_cast<std::uint8_t*>(header.data()) + 4, xid);
    return seal(header + body, rmgr, info);
  }

  // Fills in the header, and lays the record out.
  std::uint64_t seal(std::string bytes, Rmgr rmgr, std::uint8_t info) {
    const std::size_t size = bytes.size();
    auto* const data = reinterpret_cast<std::uint8_t*>(bytes.data());
    store(data, static_cast<std::uint32_t>(size));
    store(data + 8, records_.empty() ? begin_ - 64 : records_.back().lsn);
    data[16] = info;
    data[17] = static_cast<std::uint8_t>(rmgr);
    store(data + 20, portable_crc32c({data + 24, size - 24}, {data, 20}));

    if (page_room() == 0) open_page(0);
    records_.push_back({position(), bytes});
    for (std::string_view rest = bytes; !rest.empty();) {
      if (page_room() == 0) open_page(rest.size());
      const std::string_view part = rest.substr(0, page_room());
      data_ += part;
      rest.remove_prefix(part.size());
    }
    data_.resize(align_up(data_.size(), 8));
    return records_.back().lsn;
  }

  void add_switch() {
    add(24, Rmgr::kXlog, 0x40);
    data_.resize(align_up(data_.size(), segment_size_));
  }

  // A crash loses all but the first page of a record, and the restarted server writes on from there.
  void add_torn_record() {
    const std::uint64_t lsn = add(3 * kWalPageSize);
    records_.pop_back();
    data_.resize(align_up(lsn + 1 - begin_, kWalPageSize));
    open_page(0, WalPageHeader::kOverwritesRecord);
    add(Xid{}, Rmgr::kXlog, 0xD0, "\xFF\x10" + std::string(16, '\1'));
  }

  // Small records, until `room` bytes are left before the next multiple of `unit`.
  void fill_until(std::size_t room, std::size_t unit) {
    const std::uint64_t target = align_up(position() + 2 * kWalPageSize, unit) - room;
    while (target - position() > 2000) add(24 + below(900));
    add(target - position());
  }

  // Records of all sizes, with a liking for the places where framing is delicate.
  void add_mixture(std::size_t bytes) {
    for (const std::uint64_t end = position() + bytes; position() < end;) {
      const std::size_t kind = below(400);
      if (kind == 0) add_torn_record();
      if (kind == 1) add(24 + below(100'000));
      if (kind < 10) fill_until(8 * below(5), kWalPageSize);
      add(24 + below(kind < 100 ? 3000 : 100), kind % 2 == 0 ? Rmgr::kHeap : Rmgr::kBtree);
    }
  }

  std::string name(std::uint64_t lsn) const {
    return SegmentName::holding(1, Lsn{lsn}, segment_size_).text();
  }

  std::string segment(std::uint64_t lsn) const {
    std::string bytes = data_.substr(lsn - lsn % segment_size_ - begin_, segment_size_);
    bytes.resize(segment_size_);
    return bytes;
  }

  void save(const ScratchFolder& folder, const std::string& prefix = "") const {
    for (std::uint64_t lsn = begin_; lsn < position(); lsn += segment_size_) {
      folder.put(prefix + name(lsn), segment(lsn));
    }
  }

 private:
  std::size_t page_room() const { return align_up(data_.size(), kWalPageSize) - data_.size(); }

  void open_page(std::size_t remaining, std::uint16_t flags = 0) {
    const bool opens_segment = data_.size() % segment_size_ == 0;
    if (opens_segment) flags |= WalPageHeader::kLong;
    if (remaining > 0) flags |= WalPageHeader::kContinuesRecord;
    std::array<std::uint8_t, 40> header{};
    store(header.data(), std::uint16_t{0xD116});
    store(&header[2], flags);
    store(&header[4], Timeline{1});
    store(&header[8], position());
    store(&header[16], static_cast<std::uint32_t>(remaining));
    store(&header[24], std::uint64_t{7'000'000'000'000'000'001});
    store(&header[32], segment_size_);
    store(&header[36], std::uint32_t{kWalPageSize});
    data_ += as_text(header).substr(0, opens_segment ? 40 : 24);
  }

  std::uint32_t segment_size_;
  std::uint64_t begin_;
  std::mt19937 random_;
  std::string data_;
  std::vector<BuiltRecord> records_;
};

}  // namespace walsift
