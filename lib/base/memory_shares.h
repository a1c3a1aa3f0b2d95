// How a run's memory is divided. Each part spills or waits by itself, so the parts must add up to the whole.
#pragma once

#include <cstddef>

namespace walsift {

class MemoryShare {
 public:
  constexpr explicit MemoryShare(std::size_t percent) : percent_(percent) {}

  constexpr std::size_t of(std::size_t memory) const {
    return memory / 100 * percent_ + memory % 100 * percent_ / 100;
  }

 private:
  std::size_t percent_;
};

// Of the whole run.
inline constexpr MemoryShare kSinkShare{25};
inline constexpr MemoryShare kPassShare{75};
static_assert(kSinkShare.of(100) + kPassShare.of(100) == 100);

// Of one pass over the WAL.
inline constexpr MemoryShare kReadingShare{26};
inline constexpr MemoryShare kPageShare{38};
inline constexpr MemoryShare kChangeShare{10};
inline constexpr MemoryShare kValueShare{12};
inline constexpr MemoryShare kTransactionShare{6};  // and half as much again in blocks that they borrow from
inline constexpr MemoryShare kWindowShare{2};       // for each window, of which two and a half are held
static_assert(kReadingShare.of(100) + kPageShare.of(100) + kChangeShare.of(100) + kValueShare.of(100) +
                  kTransactionShare.of(150) + kWindowShare.of(250) ==
              100);

}  // namespace walsift
