#include "base/error.h"

#include <fmt/core.h>

#include <cerrno>
#include <system_error>
#include <utility>

namespace walsift {

Error::Error(std::string cause, std::string remedy) : Error({}, std::move(cause), std::move(remedy)) {}

Error::Error(std::string place, std::string cause, std::string remedy)
    : place_(std::move(place)), cause_(std::move(cause)), remedy_(std::move(remedy)) {
  compose();
}

void Error::locate(std::string place) {
  if (!place_.empty()) return;
  place_ = std::move(place);
  compose();
}

void Error::compose() {
  message_ = summary();
  if (!remedy_.empty()) message_ += "\nhint: " + remedy_;
}

void throw_system_error(std::string_view action, std::string_view path) {
  const int code = errno;
  throw Error(fmt::format("could not {} \"{}\": {}", action, path, std::generic_category().message(code)),
              code == ENOSPC ? "Free some space there and run the same command again." : "");
}

}  // namespace walsift
