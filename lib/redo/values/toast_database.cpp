#include "redo/values/toast_database.h"

#include <fmt/core.h>
#include <sqlite3.h>
#include <unistd.h>

#include "base/buffer.h"
#include "base/crc32c.h"
#include "base/error.h"

namespace walsift {
namespace {

constexpr int kFormatVersion = 2;

// SQLite has no checksums, so each blob ends with its CRC-32C. `earlier` has the buckets that changed since
// the last settling as they were then, and `state` has that moment's row and a newer one.
constexpr const char* kSchema =
    "CREATE TABLE buckets (file INTEGER, number INTEGER, logged INTEGER, data BLOB, UNIQUE (file, number));"
    "CREATE INDEX by_lsn ON buckets (logged);"
    "CREATE TABLE earlier (file INTEGER, number INTEGER, logged INTEGER, data BLOB, UNIQUE (file, number));"
    "CREATE TABLE freed (data BLOB);"
    "CREATE TABLE state (is_new INTEGER PRIMARY KEY, position INTEGER, data BLOB);";

std::int64_t number_of(LocalFile file) { return static_cast<std::int64_t>(file.packed()); }
std::int64_t number_of(Lsn lsn) { return static_cast<std::int64_t>(lsn.value); }

LocalFile file_in(sqlite3_stmt* row) {
  const auto packed = static_cast<std::uint64_t>(sqlite3_column_int64(row, 0));
  return {static_cast<Oid>(packed >> 32), static_cast<Oid>(packed)};
}

Bytes blob_in(sqlite3_stmt* row, int column) {
  const auto* const data = static_cast<const std::uint8_t*>(sqlite3_column_blob(row, column));
  return {data, static_cast<std::size_t>(sqlite3_column_bytes(row, column))};
}

template <class T>
Bytes blob_of(std::span<const T> items) {
  return {reinterpret_cast<const std::uint8_t*>(items.data()), items.size_bytes()};
}

template <class T>
std::vector<T> items_in(Bytes blob) {
  std::vector<T> items(blob.size() / sizeof(T));
  for (std::size_t i = 0; i < items.size(); ++i) items[i] = load<T>(blob.data() + i * sizeof(T));
  return items;
}

}  // namespace

ToastDatabase::ToastDatabase(std::string path)
    : path_(std::move(path)),
      database_(nullptr, sqlite3_close),
      insert_(nullptr, sqlite3_finalize),
      delete_(nullptr, sqlite3_finalize),
      select_(nullptr, sqlite3_finalize),
      list_(nullptr, sqlite3_finalize),
      remember_(nullptr, sqlite3_finalize) {
  if (!path_.empty() && ::access(path_.c_str(), F_OK) == 0) open();
}

void ToastDatabase::open() {
  // SQLite would make it readable for everyone.
  if (!path_.empty() && ::access(path_.c_str(), F_OK) != 0) File::create(path_);
  const std::string plain_name = path_.empty() || path_.front() == '/' ? path_ : "./" + path_;  // never a URI
  sqlite3* database = nullptr;
  sqlite3_open_v2(plain_name.c_str(), &database,
                  SQLITE_OPEN_READWRITE | SQLITE_OPEN_CREATE | SQLITE_OPEN_NOMUTEX, nullptr);
  database_.reset(database);
  execute("PRAGMA page_size = 8192; PRAGMA cache_size = -1024; PRAGMA locking_mode = EXCLUSIVE");
  execute(path_.empty() ? "PRAGMA journal_mode = OFF" : "PRAGMA journal_mode = TRUNCATE");
  if (const Statement query = prepare("PRAGMA user_version"); step(query.get()))
    version_ = sqlite3_column_int(query.get(), 0);
  if (version_ > kFormatVersion) {
    throw Error(fmt::format("\"{}\"", path_), fmt::format("the TOAST store has format version {}", version_),
                "Use the walsift that wrote it, or a later one.");
  }
  if (is_version_1()) return;
  if (version_ != kFormatVersion)
    execute(fmt::format("BEGIN; {} PRAGMA user_version = {}", kSchema, kFormatVersion));
  insert_ = prepare("INSERT OR REPLACE INTO buckets VALUES (?, ?, ?, ?)");
  delete_ = prepare("DELETE FROM buckets WHERE file = ? AND number = ?");
  select_ = prepare("SELECT data FROM buckets WHERE file = ? AND number = ?");
  list_ = prepare("SELECT number FROM buckets WHERE file = ? AND number BETWEEN ? AND ? ORDER BY 1 LIMIT ?");
  remember_ = prepare(
      "INSERT OR IGNORE INTO earlier SELECT ?1, ?2, logged, data"
      " FROM (SELECT 1) LEFT JOIN buckets ON file = ?1 AND number = ?2");
}

void ToastDatabase::read_version_1(const std::function<void(LocalFile, const ToastChunk&)>& take) {
  const Statement query = prepare("SELECT file, chunk, data FROM chunks ORDER BY file, chunk");
  while (step(query.get())) {
    const std::int64_t number = sqlite3_column_int64(query.get(), 1);
    take(file_in(query.get()), {static_cast<Oid>(number >> 24), static_cast<std::uint32_t>(number & 0xFFFFFF),
                                blob_in(query.get(), 2)});
  }
}

void ToastDatabase::write(BucketKey key, Bytes content, Lsn logged) {
  begin();
  if (!path_.empty()) step(bind(remember_, {number_of(key.file), key.number}));
  if (content.empty()) {
    step(bind(delete_, {number_of(key.file), key.number}));
  } else {
    put_blob(insert_, {number_of(key.file), key.number, number_of(logged)}, content);
  }
}

void ToastDatabase::read(BucketKey key, const Reader& take) {
  if (!exists()) return;
  if (step(bind(select_, {number_of(key.file), key.number}))) take(checked_blob(select_.get()));
  sqlite3_reset(select_.get());
}

std::vector<std::int64_t> ToastDatabase::numbers(BucketKey first, std::int64_t last, std::size_t limit) {
  std::vector<std::int64_t> numbers;
  if (!exists()) return numbers;
  bind(list_, {number_of(first.file), first.number, last, static_cast<std::int64_t>(limit)});
  while (step(list_.get())) numbers.push_back(sqlite3_column_int64(list_.get(), 0));
  return numbers;
}

std::vector<BucketKey> ToastDatabase::logged_since(Lsn lsn) {
  std::vector<BucketKey> keys;
  if (!exists()) return keys;
  const Statement query = prepare("SELECT file, number FROM buckets WHERE logged >= ?");
  bind(query, {number_of(lsn)});
  while (step(query.get())) keys.push_back({file_in(query.get()), sqlite3_column_int64(query.get(), 1)});
  return keys;
}

// One step in the index for each file, where DISTINCT would read it all.
std::set<LocalFile> ToastDatabase::files() {
  std::set<LocalFile> files;
  if (!exists()) return files;
  const Statement query = prepare(
      "WITH RECURSIVE files (file) AS (SELECT min(file) FROM buckets UNION ALL"
      " SELECT (SELECT min(file) FROM buckets WHERE file > files.file) FROM files WHERE file IS NOT NULL)"
      " SELECT file FROM files WHERE file IS NOT NULL");
  while (step(query.get())) files.insert(file_in(query.get()));
  return files;
}

void ToastDatabase::add_freed(std::span<const LogRange> ranges) {
  if (ranges.empty()) return;
  begin();
  put_blob(prepare("INSERT INTO freed VALUES (?)"), {}, blob_of(ranges));
}

bool ToastDatabase::has_freed() { return exists() && step(prepare("SELECT 1 FROM freed").get()); }

void ToastDatabase::for_each_freed(const std::function<void(LogRange)>& visit) {
  const Statement query = prepare("SELECT data FROM freed");
  while (step(query.get())) {
    for (const LogRange range : items_in<LogRange>(checked_blob(query.get()))) visit(range);
  }
}

Lsn ToastDatabase::position() {
  if (!exists()) return {};
  const Statement query = prepare("SELECT position FROM state WHERE is_new");
  return {step(query.get()) ? static_cast<std::uint64_t>(sqlite3_column_int64(query.get(), 0)) : 0};
}

std::vector<SegmentUse> ToastDatabase::segments() {
  if (!exists()) return {};
  const Statement query = prepare("SELECT data FROM state ORDER BY is_new DESC");
  return items_in<SegmentUse>(step(query.get()) ? checked_blob(query.get()) : Bytes{});
}

void ToastDatabase::set_state(Lsn position, std::span<const SegmentUse> segments) {
  begin();
  put_blob(prepare("INSERT OR REPLACE INTO state VALUES (1, ?, ?)"), {number_of(position)},
           blob_of(segments));
}

void ToastDatabase::settle() {
  if (!exists() || !step(prepare("SELECT 1 FROM state WHERE is_new").get())) return;
  begin();
  execute("DELETE FROM earlier; DELETE FROM freed; UPDATE OR REPLACE state SET is_new = 0 WHERE is_new");
}

void ToastDatabase::undo() {
  begin();
  execute(
      "DELETE FROM buckets WHERE (file, number) IN (SELECT file, number FROM earlier);"
      "INSERT INTO buckets SELECT * FROM earlier WHERE data IS NOT NULL;"
      "DELETE FROM earlier; DELETE FROM freed; DELETE FROM state WHERE is_new");
}

void ToastDatabase::begin() {
  if (failure_) std::rethrow_exception(failure_);
  if (!exists()) open();
  if (sqlite3_get_autocommit(database_.get()) != 0) execute("BEGIN");
}

void ToastDatabase::commit() {
  if (failure_) std::rethrow_exception(failure_);
  if (exists() && sqlite3_get_autocommit(database_.get()) == 0) execute("COMMIT");
}

ToastDatabase::Statement ToastDatabase::prepare(const char* sql) {
  sqlite3_stmt* statement = nullptr;
  if (sqlite3_prepare_v2(database_.get(), sql, -1, &statement, nullptr) != SQLITE_OK) fail();
  return {statement, sqlite3_finalize};
}

void ToastDatabase::execute(const std::string& sql) {
  if (sqlite3_exec(database_.get(), sql.c_str(), nullptr, nullptr, nullptr) != SQLITE_OK) fail();
}

sqlite3_stmt* ToastDatabase::bind(const Statement& statement, Numbers numbers) {
  sqlite3_reset(statement.get());
  int index = 0;
  for (const std::int64_t number : numbers) sqlite3_bind_int64(statement.get(), ++index, number);
  return statement.get();
}

bool ToastDatabase::step(sqlite3_stmt* statement) {
  const int status = sqlite3_step(statement);
  if (status != SQLITE_ROW && status != SQLITE_DONE) fail();
  return status == SQLITE_ROW;
}

// The blob is the statement's last parameter.
void ToastDatabase::put_blob(const Statement& statement, Numbers numbers, Bytes content) {
  Buffer blob;
  blob.append(content);
  blob.append_raw(crc32c(content));
  sqlite3_bind_blob64(bind(statement, numbers), static_cast<int>(numbers.size()) + 1, blob.data(),
                      blob.size(), SQLITE_STATIC);
  step(statement.get());
}

// The blob is the row's first column.
Bytes ToastDatabase::checked_blob(sqlite3_stmt* statement) {
  const Bytes blob = blob_in(statement, 0);
  const Bytes content = blob.first(blob.size() - std::min(blob.size(), sizeof(std::uint32_t)));
  if (blob.size() < sizeof(std::uint32_t) ||
      load<std::uint32_t>(blob.data() + content.size()) != crc32c(content))
    throw_damaged_store(path_, "a part of its index has a wrong checksum");
  return content;
}

void ToastDatabase::fail() {
  const int code = sqlite3_errcode(database_.get());
  const std::string cause = sqlite3_errmsg(database_.get());
  failure_ = std::make_exception_ptr(
      Error(path_.empty() ? "" : fmt::format("\"{}\"", path_), "the TOAST store failed: " + cause,
            path_.empty()         ? "Check the free space in $TMPDIR, or point it elsewhere."
            : code == SQLITE_FULL ? "Free some space there and run the same command again."
                                  : "Check that folder's disk and permissions."));
  if (!path_.empty() && (code == SQLITE_CORRUPT || code == SQLITE_NOTADB)) throw_damaged_store(path_, cause);
  std::rethrow_exception(failure_);
}

}  // namespace walsift
