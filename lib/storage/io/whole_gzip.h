#pragma once

#include "storage/io/input.h"

namespace walsift {

// True if the file is one sound gzip stream that fills `into` exactly. This is several times as fast as an
// Input, but cannot read a part of a file or say what is wrong with it.
bool inflate_whole_gzip(const FileExtent& open_file, std::span<std::uint8_t> into);

}  // namespace walsift
