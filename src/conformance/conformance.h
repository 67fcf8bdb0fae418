#pragma once

#include <functional>
#include <memory>
#include <string>

#include "capacity/provider.h"

// Tries one configured source against its real cloud, for a bounded time and cost.
namespace capacity::conformance {

// The source under the name that a run uses, which no config can give. A provider sees only what
// carries its own source's name, so the broker and a run never take each other's machines for
// strays. The install id stays, because a cloud's grant may be limited to it.
Source trial_source(const Source& source);
// A provider for trial_source(), with a cloud of its own, as a new process would have.
std::shared_ptr<Provider> open_provider(const CloudContext& cloud, const Pool& pool,
                                        const Source& source);

struct Request {
  Pool pool;
  Source source;  // as it is configured
  std::string currency;
  Money max_cost;
  Seconds timeout = 20min;  // for the trials; releasing has more
  std::string zone;         // empty for the source's first
  std::string key_prefix;   // unique to this run: 1 to 19 of [a-z0-9]
  std::string heading;      // the report's first line
};

// All that a run does to the world, and learns from it.
struct Host {
  std::function<std::shared_ptr<Provider>()> open;
  std::function<Time()> now;
  std::function<void(Seconds)> sleep;
  std::function<bool()> interrupted;
  std::function<void(const std::string& line)> say;
  // Called once, after the cost is stated and before anything is ordered.
  std::function<bool()> confirm;
  std::function<Result<>(const std::string& report)> save;
};

// Fails unless every trial that applies has passed and nothing is left in the cloud.
Result<> run(const Request& request, const Host& host);
// Releases all that any run on this source has left.
Result<> clean(const Source& source, const Host& host);

}  // namespace capacity::conformance
