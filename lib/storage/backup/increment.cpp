#include "storage/backup/increment.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <unordered_map>
#include <unordered_set>
#include <utility>

#include "base/bytes.h"
#include "pg/control_file.h"
#include "storage/backup/data_file_name.h"
#include "storage/backup/file_content.h"

namespace walsift {
namespace {

constexpr std::uint32_t kPostgresIncrementMagic = 0xD3AE1F0D;
constexpr std::uint32_t kWalgIncrementMagic = 0x55316977;
constexpr std::uint64_t kMaxIncrementBlocks = kMaxBackupFileSize / kBlockSize;

template <class T>
T read_number(ByteStream& stored) {
  std::array<std::uint8_t, sizeof(T)> bytes{};
  read_fully(stored, bytes);
  return load<T>(bytes.data());
}

void require_increment(bool condition, const ByteStream& stored) {
  if (!condition)
    throw Error(fmt::format("\"{}\" does not begin as an incremental file does", stored.path()),
                kUseSoundBackup);
}

std::vector<std::uint32_t> read_block_numbers(ByteStream& stored, std::uint32_t count) {
  require_increment(count <= kMaxIncrementBlocks, stored);
  std::vector<std::uint32_t> blocks(count);
  read_fully(stored, {reinterpret_cast<std::uint8_t*>(blocks.data()), blocks.size() * 4});
  return blocks;
}

std::uint64_t end_of_blocks(const std::vector<std::uint32_t>& blocks) {
  return blocks.empty() ? 0 : (std::uint64_t{std::ranges::max(blocks)} + 1) * kBlockSize;
}

class Overlay {
 public:
  Overlay(const Increment& increment, BackupFile stored, BackupFile earlier)
      : stored_(std::move(stored)), earlier_(std::move(earlier)), kept_(increment.kept) {
    for (std::size_t i = 0; i < increment.blocks.size(); ++i)
      places_[increment.blocks[i]] = increment.header_size + i * kBlockSize;
  }

  void read(std::uint64_t offset, std::span<std::uint8_t> into) const {
    const std::uint64_t kept = std::min<std::uint64_t>(into.size(), kept_ - std::min(kept_, offset));
    std::ranges::fill(into.subspan(earlier_.read_at(offset, into.first(kept))), 0);
    const std::uint64_t end = offset + into.size();
    for (std::uint64_t page = offset / kBlockSize * kBlockSize; page < end; page += kBlockSize) {
      const auto place = places_.find(static_cast<std::uint32_t>(page / kBlockSize));
      if (place == places_.end()) continue;
      const std::uint64_t from = std::max(page, offset), until = std::min(page + kBlockSize, end);
      stored_.read_at(place->second + (from - page), into.subspan(from - offset, until - from));
    }
  }

 private:
  BackupFile stored_, earlier_;
  std::uint64_t kept_;
  std::unordered_map<std::uint32_t, std::uint64_t> places_;
};

class CombinedBackup final : public Backup {
 public:
  CombinedBackup(std::shared_ptr<const Backup> own, std::shared_ptr<const Backup> parent)
      : Backup(own->path()), own_(std::move(own)), parent_(std::move(parent)) {}

  std::string wal_path() const override { return own_->wal_path(); }
  bool has_parent() const override { return true; }
  std::optional<std::string> read_editable(const std::string& name) const override {
    return own_->read_editable(name);
  }

  void expect(const std::vector<std::string>& names) const override {
    own_->expect(names);
    parent_->expect(names);
  }

  std::vector<std::string> names() const override {
    std::vector<std::string> all = own_->names();
    for (std::string& name : all) name = restored_name(name);
    return all;
  }

  std::vector<BackupPiece> pieces() const override {
    std::vector<BackupPiece> all = inherited_pieces(*this, *parent_, [this] { return incremented_names(); });
    for (BackupPiece& piece : own_->pieces()) {
      all.push_back(
          {piece.identity,
           [read = std::move(piece.read)](const BackupPiece::Visitor& visit) {
             read([&](StoredContent content) {
               const std::string stored_name = std::exchange(content.name, restored_name(content.name));
               visit(stored_name == content.name ? std::move(content)
                                                 : pages_of(std::move(content), read_postgres_increment));
             });
           },
           piece.announce});
    }
    return all;
  }

 private:
  std::vector<std::string> incremented_names() const {
    std::vector<std::string> found;
    for (const std::string& name : own_->names()) {
      if (restored_name(name) != name) found.push_back(restored_name(name));
    }
    return found;
  }

  std::optional<BackupFile> locate(const std::string& name) const override {
    if (std::optional<BackupFile> whole = own_->find(name)) return whole;
    const std::optional<BackupFile> stored = own_->find(incremental_name(name));
    if (!stored) return std::nullopt;
    return lay_over(*stored, read_postgres_increment, parent_->open(name));
  }

  std::shared_ptr<const Backup> own_, parent_;
};

std::string system_id_bytes(const Backup& backup) { return backup.read("global/pg_control").substr(0, 8); }

}  // namespace

Increment read_postgres_increment(ByteStream& stored) {
  require_increment(read_number<std::uint32_t>(stored) == kPostgresIncrementMagic, stored);
  const auto count = read_number<std::uint32_t>(stored);
  Increment increment{.kept = std::uint64_t{read_number<std::uint32_t>(stored)} * kBlockSize};
  increment.blocks = read_block_numbers(stored, count);
  increment.size = std::max(increment.kept, end_of_blocks(increment.blocks));
  require_increment(increment.size <= kMaxBackupFileSize, stored);
  const std::size_t unpadded = 12 + std::size_t{4} * count;
  increment.header_size = count == 0 ? unpadded : align_up(unpadded, kBlockSize);
  stored.skip(increment.header_size - unpadded);
  return increment;
}

Increment read_walg_increment(ByteStream& stored) {
  require_increment(read_number<std::uint32_t>(stored) == kWalgIncrementMagic, stored);
  Increment increment{.kept = read_number<std::uint64_t>(stored)};
  increment.blocks = read_block_numbers(stored, read_number<std::uint32_t>(stored));
  increment.size = std::max(increment.kept, end_of_blocks(increment.blocks));
  require_increment(increment.size <= kMaxBackupFileSize, stored);
  increment.header_size = 16 + std::uint64_t{4} * increment.blocks.size();
  return increment;
}

BackupFile lay_over(const BackupFile& stored, IncrementReader read_header, const BackupFile& earlier) {
  // Not all of either file may be read, so each is checked whole first.
  const BackupFile checked = checked_file(stored);
  const Increment increment = read_header(*checked.stream());
  if (checked.size() != increment.header_size + increment.blocks.size() * kBlockSize) {
    throw Error(fmt::format("\"{}\" does not hold the {} pages that it lists", stored.path(),
                            increment.blocks.size()),
                kUseSoundBackup);
  }
  return {stored.path(), increment.size,
          [overlay = std::make_shared<Overlay>(increment, checked, checked_file(earlier))](
              std::uint64_t offset, std::span<std::uint8_t> into) { overlay->read(offset, into); }};
}

StoredContent pages_of(StoredContent stored, IncrementReader read_header) {
  Increment increment = read_header(*stored.bytes);
  stored.bytes = check_content(std::move(stored.bytes), increment.blocks.size() * kBlockSize);
  stored.blocks = std::move(increment.blocks);
  return stored;
}

std::vector<BackupPiece> inherited_pieces(const Backup& child, const Backup& parent,
                                          std::function<std::vector<std::string>()> needed) {
  std::vector<BackupPiece> all = parent.pieces();
  all.push_back({child.path() + " on its parent",
                 [&child, &parent, needed = std::move(needed)](const BackupPiece::Visitor&) {
                   const std::vector<std::string> names = parent.names();
                   const std::unordered_set<std::string_view> present(names.begin(), names.end());
                   for (const std::string& name : needed()) {
                     if (present.contains(name)) continue;
                     throw Error(fmt::format("the backup \"{}\" lacks {}, which \"{}\" builds on",
                                             parent.path(), name, child.path()),
                                 kUseSoundBackup);
                   }
                 }});
  return all;
}

std::shared_ptr<const Backup> combine_backups(std::shared_ptr<const Backup> incremental,
                                              std::shared_ptr<const Backup> parent) {
  const BackupLabel own = incremental->parse("backup_label", parse_backup_label);
  const BackupLabel earlier = parent->parse("backup_label", parse_backup_label);
  if (!own.builds_on(earlier) || system_id_bytes(*incremental) != system_id_bytes(*parent)) {
    throw Error(
        fmt::format("the backup \"{}\" was not taken on top of \"{}\"", incremental->path(), parent->path()),
        "Use the backups of one chain.");
  }
  return std::make_shared<CombinedBackup>(std::move(incremental), std::move(parent));
}

}  // namespace walsift
