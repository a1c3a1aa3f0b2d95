// Snappy's framing format, as Barman writes it. The library has only the codec for one block.
#pragma once

#include <memory>

#include "storage/io/codec.h"

namespace walsift {

std::unique_ptr<Decoder> make_snappy_decoder();

}  // namespace walsift
