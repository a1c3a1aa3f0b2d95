// The progress and the summary of a load.
#pragma once

#include "decode_options.h"
#include "sink/clickhouse/background_loader.h"

namespace walsift {

// Tells the user on standard error how loading goes.
class LoadReport {
 public:
  LoadReport(BackgroundLoader& loader, DecodeReport& report) : loader_(loader), report_(report) {}

  // Warns of trouble that the loader is waiting out, once for each cause.
  void poll();
  // Lets the loader end, with a progress bar on a terminal, and throws its error. `tick` is called meanwhile.
  void wait(bool patient, const std::function<void()>& tick = {});
  // Prints the summary. False if some of the export is left to load.
  bool finish(const Target& target);

 private:
  BackgroundLoader& loader_;
  DecodeReport& report_;
  std::string last_trouble_;
};

}  // namespace walsift
