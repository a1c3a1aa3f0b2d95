// The errors that users see.
#pragma once

#include <exception>
#include <string>
#include <string_view>

namespace walsift {

// Bad input or a failed system call. Prints as
//   "FILE" at LSN: cause
//   hint: remedy
// Code that does not know the place throws without one, and a caller adds it with `locate`.
class Error : public std::exception {
 public:
  explicit Error(std::string cause, std::string remedy = {});
  Error(std::string place, std::string cause, std::string remedy);

  // Keeps a place that is already set.
  void locate(std::string place);

  const std::string& place() const { return place_; }
  const std::string& cause() const { return cause_; }
  const std::string& remedy() const { return remedy_; }
  std::string summary() const { return place_.empty() ? cause_ : place_ + ": " + cause_; }
  const char* what() const noexcept override { return message_.c_str(); }

 private:
  void compose();

  std::string place_, cause_, remedy_, message_;
};

// A mistake on the command line.
class UsageError : public Error {
 public:
  using Error::Error;
};

// Throws for the current errno: `could not ACTION "PATH": REASON`.
[[noreturn]] void throw_system_error(std::string_view action, std::string_view path);

}  // namespace walsift
