#include "sink/stream/delivery.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <sys/stat.h>

#include <fstream>

#include "base/error.h"

namespace walsift {
namespace {

int unread_bytes(const File& pipe) {
  int count = 0;
  if (::ioctl(pipe.descriptor(), FIONREAD, &count) != 0) throw_system_error("examine", pipe.path());
  return count;
}

}  // namespace

void await_delivery(File& out, const std::atomic<bool>* stop) {
  constexpr int kPauseMillis = 2, kPausesAfterStop = 2500;
  struct stat status{};
  if (::fstat(out.descriptor(), &status) != 0) throw_system_error("examine", out.path());
  if (S_ISREG(status.st_mode)) out.sync();
  if (!S_ISFIFO(status.st_mode)) return;
  for (int pauses = 0; unread_bytes(out) > 0; pauses += stop != nullptr && *stop ? 1 : 0) {
    pollfd pipe{.fd = out.descriptor()};  // with no events, only a closed other end wakes it
    const bool gives_up = ::poll(&pipe, 1, kPauseMillis) > 0 || pauses > kPausesAfterStop;
    if (gives_up && unread_bytes(out) > 0) {
      throw Error("the reader of the output has not taken the last changes, so their position is not saved",
                  "The next run prints them again.");
    }
  }
}

// A file that may only be written cannot be examined, and stays as it is.
void end_cut_line(File& out) {
  struct stat status{};
  if (::fstat(out.descriptor(), &status) != 0) throw_system_error("examine", out.path());
  if (!S_ISREG(status.st_mode) || (::fcntl(out.descriptor(), F_GETFL) & O_APPEND) == 0) return;
  std::ifstream content("/proc/self/fd/" + std::to_string(out.descriptor()));
  char last = '\n';
  content.seekg(-1, std::ios::end).get(last);
  if (last != '\n') out.write(to_bytes(std::string_view("\n")));
}

}  // namespace walsift
