#include "storage/backup/tar_backup.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <deque>
#include <map>
#include <set>
#include <unordered_map>
#include <utility>

#include "base/ascii.h"
#include "base/buffer.h"
#include "base/file.h"
#include "base/option_names.h"
#include "storage/backup/data_file_name.h"
#include "storage/backup/file_content.h"
#include "storage/io/inflate.h"
#include "storage/io/tar.h"

namespace walsift {
namespace {

constexpr std::size_t kTarCopySize = std::size_t{256} << 10;
constexpr std::size_t kMaxTarIndexBytes = std::size_t{1} << 30;
constexpr std::size_t kTarIndexEntryBytes = 128;
// Small relations are kept on the chance, as they spare a pass: a catalog that was rewritten is one of them.
constexpr std::uint64_t kSmallMember = std::uint64_t{1} << 20;
constexpr std::uint64_t kSmallMembersPerPass = std::uint64_t{16} << 20;
// A caller that asks for one file after another would make the time grow with the square of the backup.
constexpr int kPassesBeforeKeepingAll = 4;

constexpr std::uint32_t kFirstUserFile = 16384;
constexpr std::array<std::uint32_t, 2> kLargeObjectFiles = {2613, 2683};

bool lies_in(std::string_view name, std::string_view folder) {
  const std::size_t at = name.find(folder);
  return at == 0 || (at != std::string_view::npos && name[at - 1] == '/');
}

// What each run reads: the catalogs, the transactions' outcomes, and small files such as pg_control.
bool is_always_read(std::string_view name, std::uint64_t size) {
  if (const auto relation = parse_relation_file_name(name)) {
    return relation->is_main_fork && relation->number < kFirstUserFile &&
           std::ranges::count(kLargeObjectFiles, relation->number) == 0;
  }
  return size <= (64 << 10) || lies_in(name, "pg_xact/") || lies_in(name, "pg_multixact/") ||
         name.ends_with("backup_manifest");
}

class TarMemberStream final : public ByteStream {
 public:
  TarMemberStream(std::string path, TarReader& tar) : ByteStream(std::move(path)), tar_(tar) {}
  std::size_t read(std::span<std::uint8_t> into) override { return tar_.read(into); }

 private:
  TarReader& tar_;
};

class TarBackup final : public Backup {
 public:
  explicit TarBackup(TarSet set) : Backup(set.path), set_(std::move(set)) {
    for (const TarPart& stored : set_.parts) {
      Part& part = parts_.emplace_back(stored);
      for (const std::string& name : stored.members) homes_[name] = &part;
    }
  }

  std::string wal_path() const override { return set_.wal_path; }

  void expect(const std::vector<std::string>& names) const override {
    const std::lock_guard lock(shared_mutex_);
    expected_.insert(names.begin(), names.end());
  }

  std::vector<std::string> names() const override {
    std::vector<std::string> all;
    for (Part& part : parts_) {
      const std::lock_guard lock(part.mutex);
      if (part.passes == 0) index(part);
      for (const auto& [name, member] : part.members) all.push_back(name);
    }
    return all;
  }

  std::vector<BackupPiece> pieces() const override {
    std::vector<BackupPiece> all;
    for (const Part& part : parts_) {
      all.push_back({set_.store->path(part.stored.key),
                     [this, &part](const BackupPiece::Visitor& visit) { read_whole(part, visit); }});
    }
    return all;
  }

 private:
  struct Member {
    enum class Place : std::uint8_t { kPacked, kInPart, kInCopies };

    std::uint64_t size = 0;
    std::uint64_t offset = 0;
    Place place = Place::kPacked;
  };

  struct Part {
    explicit Part(const TarPart& part) : stored(part) {}

    const TarPart& stored;
    std::mutex mutex;
    int passes = 0;
    std::string top;  // set by the first pass, before any other thread knows a member
    std::map<std::string, Member> members;
  };

  // The mutex of the part is held during a pass.
  struct Pass {
    Part& part;
    std::uint64_t spare = kSmallMembersPerPass;
  };

  StreamPtr open_part(const Part& part) const {
    StreamPtr stored = set_.store->open(part.stored.key);
    return inflate_if_packed(set_.decrypt ? set_.decrypt(std::move(stored)) : std::move(stored));
  }

  bool is_plain(const Part& part) const {
    constexpr ByteRange kMagic{257, 5};
    return read_all(*set_.store->open(part.stored.key, kMagic), kMagic.size) == "ustar" &&
           part.stored.key.ends_with(".tar");
  }

  // Nothing for a member that is no part of the data directory, or is WAL.
  static std::optional<std::string> name_of(const Part& part, std::string_view member) {
    consume(member, "/");
    if (!consume(member, part.top) || lies_in(member, "pg_wal/")) return std::nullopt;
    return part.stored.prefix + std::string(member);
  }

  std::string member_path(const Part& part, const std::string& name) const {
    return fmt::format("{}/{}{}", set_.store->path(part.stored.key), part.top,
                       name.substr(part.stored.prefix.size()));
  }

  bool is_expected(const std::string& name) const {
    const auto relation = parse_relation_file_name(name);
    const std::lock_guard lock(shared_mutex_);
    return expected_.contains(name) ||
           (relation && relation->is_main_fork && expected_.contains(relation->first()));
  }

  bool is_worth_keeping(Pass& pass, const std::string& name, std::uint64_t size) const {
    if (is_expected(name) || is_always_read(name, size)) return true;
    const auto relation = parse_relation_file_name(name);
    if (!relation || !relation->is_main_fork) return false;
    if (pass.part.passes >= kPassesBeforeKeepingAll) return true;
    if (size > std::min(kSmallMember, pass.spare)) return false;
    pass.spare -= size;
    return true;
  }

  File& copies() const {
    const std::lock_guard lock(shared_mutex_);
    if (!copies_) copies_ = File::temporary();
    return *copies_;
  }

  void keep(TarReader& tar, Member& member) const {
    File& file = copies();
    const std::uint64_t offset = copied_.fetch_add(member.size);
    Buffer piece;
    std::uint64_t at = offset;
    while (const std::size_t count = tar.read({piece.prepare(kTarCopySize), kTarCopySize})) {
      file.write_at(at, {piece.data(), count});
      at += count;
    }
    member = {member.size, offset, Member::Place::kInCopies};
  }

  // The first pass goes on to the end, where the codec has its checksum.
  void index(Part& part) const {
    const bool plain = is_plain(part);
    std::map<std::string, Member> members;
    std::size_t index_bytes = 0;
    Pass pass{part};
    TarReader tar(open_part(part));
    while (const std::optional<TarMember> found = tar.next()) {
      const std::optional<std::string> name = name_of(part, found->name);
      if (!name) continue;
      index_bytes += name->size() + kTarIndexEntryBytes;
      if (index_bytes > kMaxTarIndexBytes) {
        throw Error(fmt::format("\"{}\" has more members than any server has files",
                                set_.store->path(part.stored.key)),
                    kUseSoundBackup);
      }
      Member& member = members[*name] = {found->size};
      if (const std::optional<std::uint64_t> offset = plain ? tar.offset() : std::nullopt) {
        member = {found->size, *offset, Member::Place::kInPart};
      } else if (found->size <= kMaxBackupFileSize && is_worth_keeping(pass, *name, found->size)) {
        keep(tar, member);
      }
    }
    part.members = std::move(members);
    part.passes = 1;
    if (set_.may_have_top_folder) strip_top_folder(part);
  }

  static void strip_top_folder(Part& part) {
    constexpr std::string_view kControl = "global/pg_control";
    const auto control =
        std::ranges::find_if(part.members, [&](const auto& each) { return each.first.ends_with(kControl); });
    if (control == part.members.end()) return;
    part.top = control->first.substr(0, control->first.size() - kControl.size());
    for (const auto& [name, member] : std::exchange(part.members, {})) {
      if (name.starts_with(part.top)) part.members[name.substr(part.top.size())] = member;
    }
  }

  // Later passes end with the last member that is expected.
  void fetch_expected(Part& part, const std::string& needed) const {
    std::set<std::string> wanted{needed};
    for (const auto& [name, member] : part.members) {
      if (member.place == Member::Place::kPacked && is_expected(name)) wanted.insert(name);
    }
    Pass pass{part};
    TarReader tar(open_part(part));
    while (!wanted.empty() || part.passes >= kPassesBeforeKeepingAll) {
      const std::optional<TarMember> found = tar.next();
      if (!found) break;
      const std::optional<std::string> name = name_of(part, found->name);
      const auto known = name ? part.members.find(*name) : part.members.end();
      if (known == part.members.end() || known->second.size != found->size) continue;
      const bool is_wanted = wanted.erase(known->first) > 0;
      if (known->second.place == Member::Place::kPacked && found->size <= kMaxBackupFileSize &&
          (is_wanted || is_worth_keeping(pass, known->first, found->size)))
        keep(tar, known->second);
    }
    ++part.passes;
    if (part.members.at(needed).place == Member::Place::kPacked) {
      throw Error(fmt::format("\"{}\" is too large, or its tar file has changed", member_path(part, needed)),
                  kUseSoundBackup);
    }
  }

  void expect_with_its_relation(const std::string& name) const {
    const auto relation = parse_relation_file_name(name);
    expect({relation && relation->is_main_fork ? relation->first() : name});
  }

  void read_packed(Part& part, const std::string& name, std::uint64_t offset,
                   std::span<std::uint8_t> into) const {
    std::unique_lock lock(part.mutex);
    const Member& member = part.members.at(name);
    if (member.place == Member::Place::kPacked) {
      expect_with_its_relation(name);
      fetch_expected(part, name);
    }
    offset += member.offset;
    lock.unlock();
    copies().read_exactly(offset, into);
  }

  std::optional<BackupFile> locate_in(Part& part, const std::string& name) const {
    const std::lock_guard lock(part.mutex);
    if (part.passes == 0) {
      expect_with_its_relation(name);
      index(part);
    }
    const auto found = part.members.find(name);
    if (found == part.members.end()) return std::nullopt;
    const Member& member = found->second;
    if (member.place == Member::Place::kInPart)
      return file_in_store(member_path(part, name), set_.store, part.stored.key,
                           {member.offset, member.size});
    return BackupFile(member_path(part, name), member.size,
                      [this, &part, name](std::uint64_t at, std::span<std::uint8_t> into) {
                        read_packed(part, name, at, into);
                      });
  }

  std::optional<BackupFile> locate(const std::string& name) const override {
    if (const auto home = homes_.find(name); home != homes_.end()) return locate_in(*home->second, name);
    // A tablespace's own part is the likelier place for its files.
    for (const bool has_prefix : {true, false}) {
      for (Part& part : parts_) {
        const TarPart& stored = part.stored;
        if (stored.prefix.empty() == has_prefix || !stored.members.empty() ||
            !name.starts_with(stored.prefix))
          continue;
        if (std::optional<BackupFile> file = locate_in(part, name)) return file;
      }
    }
    return std::nullopt;
  }

  void read_whole(const Part& part, const BackupPiece::Visitor& visit) const {
    // The repository lists folders too.
    std::set<std::string> unseen;
    for (const std::string& name : part.stored.members) {
      if (parse_relation_file_name(name)) unseen.insert(name);
    }
    TarReader tar(open_part(part));
    while (const std::optional<TarMember> found = tar.next()) {
      const std::optional<std::string> name = name_of(part, found->name);
      if (!name) continue;
      unseen.erase(*name);
      visit({*name, std::make_unique<TarMemberStream>(member_path(part, *name), tar)});
    }
    if (!unseen.empty()) {
      throw Error(fmt::format("\"{}\" lacks {}", set_.store->path(part.stored.key), *unseen.begin()),
                  kUseSoundBackup);
    }
  }

  TarSet set_;
  mutable std::deque<Part> parts_;
  std::unordered_map<std::string_view, Part*> homes_;

  mutable std::mutex shared_mutex_;  // for the two below; it is taken after a part's
  mutable std::set<std::string> expected_;
  mutable std::optional<File> copies_;
  mutable std::atomic<std::uint64_t> copied_ = 0;
};

}  // namespace

std::shared_ptr<const Backup> open_tar_backup(TarSet set) {
  return std::make_shared<TarBackup>(std::move(set));
}

std::vector<TarPart> find_tar_parts(const ObjectStore& store, const std::vector<ObjectInfo>& objects,
                                    std::string_view main) {
  std::map<std::string, std::map<std::uint64_t, std::string>> series;
  for (const ObjectInfo& object : objects) {
    const std::string name = object.key.substr(object.key.rfind('/') + 1);
    const std::string stem = name.substr(0, name.find('.'));
    const std::string owner = stem.substr(0, stem.find('_'));
    const auto number = owner == stem ? 0 : parse_decimal(stem.substr(owner.size() + 1));
    if (!number || (owner != main && !parse_decimal(owner))) continue;
    if (name.ends_with(".gpg")) {
      throw Error(
          fmt::format("\"{}\" is encrypted with PGP, which walsift does not read", store.path(object.key)),
          worded("Decrypt the backup's tar files into a folder with gpg, and name that with <base-backup>."));
    }
    if (has_tar_name(name)) series[owner].emplace(*number, object.key);
  }
  std::vector<TarPart> parts;
  if (!series.contains(std::string(main))) return parts;
  for (const auto& [owner, keys] : series) {
    if (keys.rbegin()->first + 1 != keys.size()) {
      throw Error(
          fmt::format("a tar file that goes before \"{}\" is missing", store.path(keys.rbegin()->second)),
          kUseSoundBackup);
    }
    for (const auto& [number, key] : keys)
      parts.push_back({key, owner == main ? "" : "pg_tblspc/" + owner + "/"});
  }
  return parts;
}

}  // namespace walsift
