// Records as pg_waldump's text.
#pragma once

#include "inspect/dump/record_types.h"
#include "inspect/dump/text_cache.h"
#include "inspect/dump/value_printer.h"

namespace walsift {

// Prints records as their major's pg_waldump does. Each thread needs its own.
class RecordTextPrinter {
 public:
  RecordTextPrinter(const RecordTypes& types, const Major& major, bool block_details,
                    const RelationNames* names);

  void print(const Record& record, Buffer& out);

 private:
  void print_header(const Record& record, Buffer& out);
  char* write_padded_lsn(char* to, Lsn lsn);
  void print_block(const BlockRef& block, Buffer& out);
  void print_image_details(const PageImage& image, Buffer& out) const;

  const RecordTypes& types_;
  const Dialect& dialect_;
  bool block_details_;
  TextCache<std::size_t, 32, 48> openings_;
  TextCache<std::size_t, 512, 48> type_names_;
  TextCache<std::uint64_t, 1, 16> lsn_starts_;
  TextCache<std::pair<RelFile, std::uint8_t>, 1024, 48> block_files_;
  Fields fields_;
  ValuePrinter values_;
};

std::string_view compression_name(Compression method);

}  // namespace walsift
