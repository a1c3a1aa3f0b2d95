#include "stop_signal.h"

#include <csignal>

namespace walsift {
namespace {

std::atomic<bool> stop_requested{false};  // NOLINT(cppcoreguidelines-avoid-non-const-global-variables)

}  // namespace

std::atomic<bool>& stop_on_signal() {
  struct sigaction action{};
  action.sa_handler = [](int /*signal*/) { stop_requested = true; };
  action.sa_flags = static_cast<int>(SA_RESETHAND | SA_RESTART);
  for (const int signal : {SIGTERM, SIGINT}) ::sigaction(signal, &action, nullptr);
  return stop_requested;
}

}  // namespace walsift
