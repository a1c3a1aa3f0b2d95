// zstd, as both kinds of batch file use it.
#pragma once

#include <memory>

#include "base/buffer.h"

struct ZSTD_CCtx_s;

namespace walsift {

// It is borrowed for a job and not kept by a thread, so that its memory grows with the jobs that run at once.
class Compressor {
 public:
  static std::shared_ptr<Compressor> borrow();

  Compressor();

  // Emptied, and to be filled before `compress`.
  Buffer& input();
  // One frame with a checksum. It lives until the next call.
  Bytes compress();

  // Empty at first, for a caller that collects several frames.
  Buffer& collected() { return collected_; }

 private:
  std::unique_ptr<ZSTD_CCtx_s, std::size_t (*)(ZSTD_CCtx_s*)> context_;
  Buffer input_, frame_, collected_;
};

}  // namespace walsift
