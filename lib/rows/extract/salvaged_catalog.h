// A catalog that a salvage has read may lack any of its rows.
#pragma once

#include "catalog/catalog.h"
#include "redo/backup/page_source.h"

namespace walsift {

// Takes out the tables that it does not describe in full, and lists them.
void drop_incomplete_tables(Catalog& catalog, PageSource& pages, Losses& losses);

// The lines of `losses`, with the names that the catalog has for files.
std::vector<std::string> describe_losses(const Losses& losses, const Catalog& catalog);

}  // namespace walsift
