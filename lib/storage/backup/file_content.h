// The ways in which a backup's file gets its bytes: where they lie, unpacked once, or checked first.
#pragma once

#include "storage/backup/backup.h"
#include "storage/io/object_store.h"

namespace walsift {

// Sixteen times what a server writes by default. It bounds what a few bytes of a repository can stand for.
inline constexpr std::uint64_t kMaxBackupFileSize = std::uint64_t{16} << 30;

// Bytes that are stored as they are, in an object or a part of one.
BackupFile file_in_store(std::string path, Store store, std::string key, ByteRange range);

// Content that can be read only from its start. The first read copies it to memory, or if it is large to a
// temporary file.
BackupFile unpacked_file(std::string path, std::uint64_t size, std::function<StreamPtr()> open);

// The first read has `check` put its checks on the whole content, and reads that through.
BackupFile checked_file(const BackupFile& file, StreamFilter check = {});

// Passes the content through. It throws unless that has this size and, if one is given, this CRC-32C.
StreamPtr check_content(StreamPtr content, std::uint64_t size, std::optional<std::uint32_t> crc = {});
Error wrong_crc_error(const std::string& path);

// Throws if the content ends first.
void read_fully(ByteStream& content, std::span<std::uint8_t> into);
// Reads to the end, where the checksums are verified.
void read_through(ByteStream& content);

}  // namespace walsift
