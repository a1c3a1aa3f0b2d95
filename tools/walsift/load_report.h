// The progress and the summary of a load.
#pragma once

#include "decode_options.h"
#include "sink/clickhouse/background_loader.h"

namespace walsift {

// Throws a UsageError for options that do not suit several databases, or a server that refuses the account.
void check_for_several_databases(const LoadOptions& options);
// What must come before the loading of one of those, whose folder lies in `all`.
BackgroundLoader::Prelude prelude_within(const std::string& all);

// Tells the user on standard error how loading goes.
class LoadReport {
 public:
  LoadReport(BackgroundLoader& loader, DecodeReport& report) : loader_(loader), report_(report) {}

  // Warns of trouble that the loader is waiting out, once for each cause, and logs its end.
  void poll();
  // Lets the loader end, with a progress bar on a terminal, and throws its error. `tick` is called meanwhile.
  void wait(bool patient, const std::function<void()>& tick = {});
  // Prints the summary. False if some of the export is left to load.
  bool finish(const Target& target);

 private:
  BackgroundLoader& loader_;
  DecodeReport& report_;
  std::string last_trouble_;
  double trouble_since_ = 0;  // by the report's clock
};

}  // namespace walsift
