// The backup tools' repositories: their lists, block maps, incremental files and tar files.

#include <ranges>

#include "storage/backup/increment.h"
#include "storage/backup/named_backups.h"
#include "storage/forged_repository.h"
#include "support.h"

namespace walsift::fuzz {
namespace {

constexpr std::string_view kFileSeparator = "\n----\n";
constexpr std::uint64_t kMaxBytesRead = 1 << 20;

// Each file is its name, a zero byte and its content.
ForgedFiles files_in(std::string_view text) {
  ForgedFiles files;
  for (const auto part : std::views::split(text, kFileSeparator)) {
    const std::string_view file(part.begin(), part.end());
    if (const std::size_t end = file.find('\0'); end != std::string_view::npos)
      files[std::string(file.substr(0, end))] = file.substr(end + 1);
  }
  return files;
}

void read_some(const BackupFile& file) {
  if (file.size() <= kMaxBytesRead) read_through(*file.stream());
}

void use_backup(const Backup& backup) {
  attempt([&] {
    for (const std::string& name : backup.names()) attempt([&] { read_some(backup.open(name)); });
  });
  for (const BackupPiece& piece : backup.pieces())
    attempt([&] { piece.read([](StoredContent content) { read_all(*content.bytes, kMaxBytesRead); }); });
}

void use_repository(ForgedFiles files) {
  for (const BackupEntry& entry : forged_backups(std::move(files))) {
    if (!entry.refusal) attempt([&] { use_backup(*entry.open()); });
  }
}

// Random bytes would never pass a manifest's checksum, so the file "line" goes into one that is right.
void use_pgbackrest_file(ForgedFiles files) {
  const std::string manifest = forged_manifest("a", files["line"]);
  use_backup(*forged_backup(manifest, std::move(files)));
}

void use_increment(std::string_view text, IncrementReader reader) {
  const auto file = [](std::string_view content) {
    return unpacked_file("input", content.size(),
                         [content] { return memory_stream("input", std::string(content)); });
  };
  read_some(lay_over(file(text), reader, file(text.substr(text.size() / 2))));
}

}  // namespace

void run(std::uint8_t mode, Bytes input) {
  enum Mode : std::uint8_t { kRepository, kPgBackRestFile, kInfo, kBaseBackup, kPostgres, kWalg, kCount };
  const std::string_view text = as_text(input);
  switch (mode % kCount) {
    case kRepository: use_repository(files_in(text)); break;
    case kPgBackRestFile: use_pgbackrest_file(files_in(text)); break;
    case kInfo: PgBackRestInfo(text, "input").inner_passphrase(); break;
    case kBaseBackup:
      if (const auto backup = open_backup_in(std::make_shared<ForgedStore>(files_in(text)), ""))
        use_backup(*backup);
      break;
    case kPostgres: use_increment(text, read_postgres_increment); break;
    default: use_increment(text, read_walg_increment);
  }
}

}  // namespace walsift::fuzz
