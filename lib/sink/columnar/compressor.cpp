#include "sink/columnar/compressor.h"

#define ZSTD_STATIC_LINKING_ONLY  // for the name of one parameter
#include <zstd.h>

#include <new>

#include "base/error.h"
#include "base/object_pool.h"

namespace walsift {

std::shared_ptr<Compressor> Compressor::borrow() {
  constexpr std::size_t kLargestKeptInput = 8 << 20;
  static const ObjectPool<Compressor> kSpares;
  std::unique_ptr<Compressor> spare = kSpares.take();
  return kSpares.lend(spare ? std::move(spare) : std::make_unique<Compressor>(), [](Compressor& used) {
    used.collected_.clear();
    return used.input_.capacity() <= kLargestKeptInput;
  });
}

// Columns gain most from entropy coding, and level 1 spends its time on short chance matches in hex and
// numbers. So this searches as a fast level does, but keeps the Huffman coding that those levels turn off.
Compressor::Compressor() : context_(ZSTD_createCCtx(), &ZSTD_freeCCtx) {
  if (!context_) throw std::bad_alloc();
  ZSTD_CCtx_setParameter(context_.get(), ZSTD_c_compressionLevel, -7);
  ZSTD_CCtx_setParameter(context_.get(), ZSTD_c_minMatch, 7);
  ZSTD_CCtx_setParameter(context_.get(), ZSTD_c_hashLog, 12);
  ZSTD_CCtx_setParameter(context_.get(), ZSTD_c_literalCompressionMode, ZSTD_ps_enable);
  ZSTD_CCtx_setParameter(context_.get(), ZSTD_c_checksumFlag, 1);
}

Buffer& Compressor::input() {
  input_.clear();
  return input_;
}

Bytes Compressor::compress() {
  const std::size_t room = ZSTD_compressBound(input_.size());
  const std::size_t size =
      ZSTD_compress2(context_.get(), frame_.prepare(room), room, input_.data(), input_.size());
  if (ZSTD_isError(size) != 0) throw Error(std::string("could not compress: ") + ZSTD_getErrorName(size));
  return {frame_.data(), size};
}

}  // namespace walsift
