#pragma once

#include <array>

#include "dump/record_types.h"
#include "dump/value_printer.h"

namespace walsift {

// Prints records as their major's pg_waldump does. Each thread needs its own.
class TextPrinter {
 public:
  TextPrinter(const RecordTypes& types, const Major& major, bool block_details, const RelationNames* names);

  void print(const Record& record, Buffer& out);

 private:
  char* write_block_file(char* to, RelFile file);
  void print_block(const BlockRef& block, Buffer& out);
  void print_image_details(const PageImage& image, Buffer& out) const;

  const RecordTypes& types_;
  const Dialect& dialect_;
  bool block_details_;
  // "1663/5/" of the last block, which the next one nearly always shares.
  RelFile folder_;
  std::array<char, kMaxFileSize> folder_text_{'0', '/', '0', '/'};
  std::size_t folder_size_ = 4;
  Fields fields_;
  ValuePrinter values_;
};

std::string_view compression_name(Compression method);

}  // namespace walsift
