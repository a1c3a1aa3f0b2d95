#include "redo/values/toast_database.h"

#include <fmt/core.h>
#include <sqlite3.h>
#include <unistd.h>

#include "base/error.h"

namespace walsift {
namespace {

constexpr int kFormatVersion = 2;

// A value has fewer than 2^20 chunks.
constexpr std::uint32_t kLastSequence = (1U << 24) - 1;

std::int64_t chunk_number(Oid value, std::uint32_t sequence) {
  return std::int64_t{raw(value)} << 24 | (sequence & kLastSequence);
}

}  // namespace

ToastDatabase::ToastDatabase(std::string path)
    : path_(std::move(path)),
      database_(open(path_), sqlite3_close),
      insert_(nullptr, sqlite3_finalize),
      select_(nullptr, sqlite3_finalize),
      delete_(nullptr, sqlite3_finalize) {
  create_schema();
  insert_ = prepare("INSERT OR REPLACE INTO chunks VALUES (?, ?, ?)");
  select_ = prepare("SELECT chunk, data FROM chunks WHERE file = ? AND chunk BETWEEN ? AND ?");
  delete_ = prepare("DELETE FROM chunks WHERE file = ? AND chunk BETWEEN ? AND ?");
}

sqlite3* ToastDatabase::open(const std::string& path) {
  // SQLite would make it readable for everyone.
  if (!path.empty() && ::access(path.c_str(), F_OK) != 0) File::create(path);
  const std::string plain_name = path.empty() || path.front() == '/' ? path : "./" + path;  // never a URI
  sqlite3* database = nullptr;
  sqlite3_open_v2(plain_name.c_str(), &database,
                  SQLITE_OPEN_READWRITE | SQLITE_OPEN_CREATE | SQLITE_OPEN_NOMUTEX, nullptr);
  return database;
}

void ToastDatabase::create_schema() {
  execute("PRAGMA page_size = 32768; PRAGMA cache_size = -8192; PRAGMA locking_mode = EXCLUSIVE");
  execute(path_.empty() ? "PRAGMA journal_mode = OFF; PRAGMA secure_delete = OFF"
                        : "PRAGMA journal_mode = TRUNCATE; PRAGMA secure_delete = ON");
  const Statement query = prepare("PRAGMA user_version");
  const int version = step(query.get()) ? sqlite3_column_int(query.get(), 0) : 0;
  sqlite3_reset(query.get());
  if (version > kFormatVersion) {
    throw Error(fmt::format("\"{}\"", path_), fmt::format("the TOAST store has format version {}", version),
                "Use the walsift that wrote it, or a later one.");
  }
  if (version == kFormatVersion) return;
  if (version == 1) execute("VACUUM");  // it left deleted values in its free pages
  begin();
  execute(fmt::format(
      "CREATE TABLE IF NOT EXISTS chunks (file INTEGER, chunk INTEGER, data BLOB, UNIQUE (file, chunk));"
      "CREATE TABLE doomed (position INTEGER, keys BLOB); PRAGMA user_version = {}",
      kFormatVersion));
}

void ToastDatabase::write(ToastKey key, std::uint32_t sequence, Bytes data) {
  begin();
  sqlite3_stmt* const statement = bind(insert_, key.file, {chunk_number(key.value, sequence)});
  sqlite3_bind_blob64(statement, 3, data.data(), data.size(), SQLITE_STATIC);
  step(statement);
}

bool ToastDatabase::contains(ToastKey key, std::uint32_t sequence) {
  const std::int64_t number = chunk_number(key.value, sequence);
  const bool found = step(bind(select_, key.file, {number, number}));
  sqlite3_reset(select_.get());
  return found;
}

void ToastDatabase::read(ToastKey first, Oid last, const std::function<void(const ToastChunk&)>& take) {
  sqlite3_stmt* const statement =
      bind(select_, first.file, {chunk_number(first.value, 0), chunk_number(last, kLastSequence)});
  while (step(statement)) {
    const std::int64_t number = sqlite3_column_int64(statement, 0);
    const auto* data = static_cast<const std::uint8_t*>(sqlite3_column_blob(statement, 1));
    take({static_cast<Oid>(number >> 24),
          static_cast<std::uint32_t>(number & kLastSequence),
          {data, static_cast<std::size_t>(sqlite3_column_bytes(statement, 1))}});
  }
}

// One step in the index for each file, where DISTINCT would read it all.
std::set<LocalFile> ToastDatabase::files() {
  const Statement query = prepare(
      "WITH RECURSIVE files (file) AS (SELECT min(file) FROM chunks UNION ALL"
      " SELECT (SELECT min(file) FROM chunks WHERE file > files.file) FROM files WHERE file IS NOT NULL)"
      " SELECT file FROM files WHERE file IS NOT NULL");
  std::set<LocalFile> files;
  while (step(query.get())) {
    const auto packed = static_cast<std::uint64_t>(sqlite3_column_int64(query.get(), 0));
    files.insert({static_cast<Oid>(packed >> 32), static_cast<Oid>(packed)});
  }
  return files;
}

void ToastDatabase::erase(ToastKey key) {
  begin();
  step(bind(delete_, key.file, {chunk_number(key.value, 0), chunk_number(key.value, kLastSequence)}));
}

void ToastDatabase::erase(LocalFile file) {
  begin();
  step(bind(delete_, file, {0, INT64_MAX}));
}

void ToastDatabase::set_doomed(Lsn position, std::span<const ToastKey> keys) {
  begin();
  execute("DELETE FROM doomed");
  if (keys.empty()) return;
  const Statement insert = prepare("INSERT INTO doomed VALUES (?, ?)");
  sqlite3_bind_int64(insert.get(), 1, static_cast<std::int64_t>(position.value));
  sqlite3_bind_blob64(insert.get(), 2, keys.data(), keys.size_bytes(), SQLITE_STATIC);
  step(insert.get());
}

std::vector<ToastKey> ToastDatabase::doomed_by(Lsn position) {
  const Statement query = prepare("SELECT position, keys FROM doomed");
  if (!step(query.get()) || static_cast<std::uint64_t>(sqlite3_column_int64(query.get(), 0)) > position.value)
    return {};
  const auto* const bytes = static_cast<const std::uint8_t*>(sqlite3_column_blob(query.get(), 1));
  std::vector<ToastKey> keys(static_cast<std::size_t>(sqlite3_column_bytes(query.get(), 1)) /
                             sizeof(ToastKey));
  for (std::size_t i = 0; i < keys.size(); ++i) keys[i] = load<ToastKey>(bytes + i * sizeof(ToastKey));
  return keys;
}

void ToastDatabase::begin() {
  if (sqlite3_get_autocommit(database_.get()) != 0) execute("BEGIN");
}

void ToastDatabase::start_sync() {
  if (path_.empty()) return;
  if (!file_) file_ = File::open(path_);
  file_->start_sync();
}

void ToastDatabase::commit() {
  if (failure_) std::rethrow_exception(failure_);
  if (sqlite3_get_autocommit(database_.get()) == 0) execute("COMMIT");
}

ToastDatabase::Statement ToastDatabase::prepare(const char* sql) {
  sqlite3_stmt* statement = nullptr;
  if (sqlite3_prepare_v2(database_.get(), sql, -1, &statement, nullptr) != SQLITE_OK) fail();
  return {statement, sqlite3_finalize};
}

void ToastDatabase::execute(const std::string& sql) {
  if (sqlite3_exec(database_.get(), sql.c_str(), nullptr, nullptr, nullptr) != SQLITE_OK) fail();
}

sqlite3_stmt* ToastDatabase::bind(const Statement& statement, LocalFile file,
                                  std::initializer_list<std::int64_t> numbers) {
  sqlite3_reset(statement.get());
  int index = 1;
  sqlite3_bind_int64(statement.get(), index, static_cast<std::int64_t>(file.packed()));
  for (const std::int64_t number : numbers) sqlite3_bind_int64(statement.get(), ++index, number);
  return statement.get();
}

bool ToastDatabase::step(sqlite3_stmt* statement) {
  const int status = sqlite3_step(statement);
  if (status != SQLITE_ROW && status != SQLITE_DONE) fail();
  return status == SQLITE_ROW;
}

void ToastDatabase::fail() {
  const bool full = sqlite3_errcode(database_.get()) == SQLITE_FULL;
  failure_ = std::make_exception_ptr(
      Error(path_.empty() ? "" : fmt::format("\"{}\"", path_),
            fmt::format("the TOAST store failed: {}", sqlite3_errmsg(database_.get())),
            path_.empty() ? "Check the free space in $TMPDIR, or point it elsewhere."
            : full        ? "Free some space there and run the same command again."
                          : "Check that folder's disk and permissions."));
  std::rethrow_exception(failure_);
}

}  // namespace walsift
