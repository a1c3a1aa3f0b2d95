// Saves page images to files.
#pragma once

#include <string>

#include "pg/record/record.h"
#include "storage/archive/lineage.h"

namespace walsift {

// Where --save-fullpage puts page images, a file for each, named as pg_waldump names them.
class ImageFolder {
 public:
  // Makes the folder. One that exists must be empty.
  ImageFolder(std::string path, Lineage lineage);

  void save(const Record& record) const;

 private:
  std::string path_;
  Lineage lineage_;
};

}  // namespace walsift
