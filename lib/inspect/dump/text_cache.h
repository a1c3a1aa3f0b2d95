// A cache of the short texts that a dump repeats.
#pragma once

#include <array>
#include <cstring>
#include <optional>
#include <stdexcept>
#include <string>
#include <vector>

namespace walsift {

// Short texts that come again and again. Each is copied with all of its `Room`, which takes no call and no
// branch.
template <class Key, std::size_t Slots, std::size_t Room>
class TextCache {
 public:
  // `make` gives the text for the key, if its slot holds another's. Returns the end of the text.
  template <class Make>
  char* write(char* to, const Key& key, std::size_t hash, Make make) {
    Slot& slot = slots_[hash % Slots];
    if (slot.key != key) [[unlikely]] {
      fill(slot, key, make);
    }
    std::memcpy(to, slot.text.data(), Room);
    return to + slot.size;
  }

 private:
  struct Slot {
    std::optional<Key> key;
    std::size_t size = 0;
    std::array<char, Room> text{};
  };

  template <class Make>
  [[gnu::noinline]] static void fill(Slot& slot, const Key& key, Make make) {
    const std::string text = make();
    if (text.size() > Room) throw std::logic_error("too long for its cache: " + text);
    slot.key = key;
    slot.size = text.copy(slot.text.data(), Room);
  }

  std::vector<Slot> slots_{Slots};
};

}  // namespace walsift
