// For work that loses data when it fails, so that nothing may succeed after it.
#pragma once

#include <exception>

namespace walsift {

class FirstFailure {
 public:
  void rethrow() const {
    if (failure_) std::rethrow_exception(failure_);
  }

  // Runs `work` unless earlier work has thrown, and then throws that again.
  void guard(auto&& work) {
    rethrow();
    try {
      work();
    } catch (...) {
      failure_ = std::current_exception();
      throw;
    }
  }

 private:
  std::exception_ptr failure_;
};

}  // namespace walsift
