#include "sink/columnar/file_format.h"

#define ZSTD_STATIC_LINKING_ONLY  // for the name of one parameter
#include <zstd.h>

#include <memory>
#include <new>

#include "base/error.h"

namespace walsift {
namespace {

using Context = std::unique_ptr<ZSTD_CCtx, decltype(&ZSTD_freeCCtx)>;

// Columns gain most from entropy coding, and level 1 spends its time on short chance matches in hex and
// numbers. So this searches as a fast level does, but keeps the Huffman coding that those levels turn off.
Context make_context() {
  Context context(ZSTD_createCCtx(), &ZSTD_freeCCtx);
  if (!context) throw std::bad_alloc();
  ZSTD_CCtx_setParameter(context.get(), ZSTD_c_compressionLevel, -7);
  ZSTD_CCtx_setParameter(context.get(), ZSTD_c_minMatch, 7);
  ZSTD_CCtx_setParameter(context.get(), ZSTD_c_hashLog, 12);
  ZSTD_CCtx_setParameter(context.get(), ZSTD_c_literalCompressionMode, ZSTD_ps_enable);
  ZSTD_CCtx_setParameter(context.get(), ZSTD_c_checksumFlag, 1);
  return context;
}

}  // namespace

Bytes compress(Bytes bytes) {
  thread_local const Context context = make_context();
  thread_local Buffer frame;
  const std::size_t room = ZSTD_compressBound(bytes.size());
  const std::size_t size =
      ZSTD_compress2(context.get(), frame.prepare(room), room, bytes.data(), bytes.size());
  if (ZSTD_isError(size) != 0) throw Error(std::string("could not compress: ") + ZSTD_getErrorName(size));
  return {frame.data(), size};
}

}  // namespace walsift
