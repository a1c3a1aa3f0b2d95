#pragma once

#include <array>

#include "dump/record_types.h"
#include "dump/value_printer.h"

namespace walsift {

// Prints records as their major's pg_waldump does. Each thread needs its own.
class TextPrinter {
 public:
  TextPrinter(const RecordTypes& types, const Major& major, bool block_details);

  void print(const Record& record, Buffer& out);

 private:
  void print_block(const BlockRef& block, Buffer& out);
  void print_image_details(const PageImage& image, Buffer& out) const;

  const RecordTypes& types_;
  const Dialect& dialect_;
  bool block_details_;
  Fields fields_;
  ValuePrinter values_;
};

std::string_view compression_name(Compression method);

}  // namespace walsift
