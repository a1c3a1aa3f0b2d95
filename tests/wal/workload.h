#pragma once

#include <chrono>
#include <thread>

#include "base/buffer.h"
#include "wal/wal_builder.h"

namespace walsift {

inline RelFile table_file(std::uint32_t number) { return {Oid{1663}, Oid{5}, Oid{number}}; }

// Writes records that parse, as a server's do.
class Workload {
 public:
  static constexpr std::uint32_t kBusy = 20'000, kRare = 30'000;

  explicit Workload(unsigned seed = 1) : wal(1 << 20, seed) {}

  // An image is none, whole, with a hole, or compressed with a hole.
  std::uint64_t change(std::uint32_t file, Rmgr rmgr = Rmgr::kHeap, std::size_t image = 0,
                       std::size_t main = 9) {
    constexpr std::array<std::uint8_t, 4> kImageFlags = {0, 0x02, 0x03, 0x07};
    const auto length = static_cast<std::uint16_t>(image == 0 ? 0 : image == 1 ? kBlockSize : 3000);
    Buffer body;
    body.append_raw(std::array<std::uint8_t, 4>{0, static_cast<std::uint8_t>(image == 0 ? 0 : 0x10)});
    if (image != 0) {
      body.append_raw(std::array{length, static_cast<std::uint16_t>(image == 1 ? 0 : 40)});
      body.append_raw(kImageFlags[image]);
      if (image == 3) body.append_raw(std::uint16_t{100});
    }
    body.append_raw(table_file(file));
    body.append_raw(std::uint32_t{7});
    body.append_raw(std::uint8_t{254});
    body.append_raw(static_cast<std::uint32_t>(main));
    std::string content(length + main, '.');
    content.replace(0, kRowText.size(), kRowText);
    return wal.add(Xid{xid}, rmgr, 0, std::string(body.text()) + content);
  }

  // `more` bytes stand for invalidations and the like.
  std::uint64_t commit(std::size_t more = 0, std::uint8_t info = 0) {
    time += static_cast<Timestamp>(wal.below(3000)) - 500;
    return control(Rmgr::kTransaction, info, std::string(as_text(bytes_of(time))) + std::string(more, '\0'),
                   Xid{xid++ - static_cast<std::uint32_t>(wal.below(3))});
  }

  // Returns its redo point.
  Lsn checkpoint() {
    const Lsn redo{wal.add(Xid{}, Rmgr::kXlog, 0xE0, "")};
    std::string point(88, '\0');
    point.replace(0, 8, as_text(bytes_of(redo)));
    point.replace(24, 8, as_text(bytes_of(std::uint64_t{xid})));
    control(Rmgr::kXlog, 0x10, point);
    return redo;
  }

  // Transactions on a few dozen files, none of them kRare.
  void run(std::size_t bytes) {
    for (const std::uint64_t end = wal.position() + bytes; wal.position() < end;) {
      const std::size_t kind = wal.below(500);
      const auto file = static_cast<std::uint32_t>(kBusy + 64 * wal.below(24));
      if (kind == 0) wal.add_torn_record();
      if (kind == 1) control(Rmgr::kStorage, 0x10, std::string(16, '\1'));
      change(file, kind % 3 == 0 ? Rmgr::kBtree : Rmgr::kHeap, kind < 90 ? kind % 4 : 0, 9 + wal.below(600));
      if (kind % 4 == 0) commit(kind == 4 ? 40 : kind < 40 ? 12 : 0, kind == 48 ? 0x20 : 0);
    }
  }

  static constexpr std::string_view kRowText = "a secret";

  WalBuilder wal;
  std::uint32_t xid = 1000;
  Timestamp time = 800'000'000'000'000;

 private:
  template <class T>
  static Bytes bytes_of(const T& value) {
    return {reinterpret_cast<const std::uint8_t*>(&value), sizeof value};
  }

  std::uint64_t control(Rmgr rmgr, std::uint8_t info, const std::string& main, Xid writer = {}) {
    return wal.add(writer, rmgr, info, std::string{'\xFF', static_cast<char>(main.size())} + main);
  }
};

// The index takes no file that has only just been written.
inline void let_files_settle() { std::this_thread::sleep_for(std::chrono::milliseconds(30)); }

// By this process so far.
inline std::uint64_t bytes_read() {
  std::string name;
  std::uint64_t count = 0;
  std::ifstream("/proc/self/io") >> name >> count;
  EXPECT_EQ(name, "rchar:");
  return count;
}

}  // namespace walsift
