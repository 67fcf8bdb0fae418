#pragma once

#include <functional>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "sandbox/clouds/shared/billing.h"
#include "sandbox/clouds/shared/metadata.h"
#include "sandbox/clouds/shared/wire.h"
#include "sandbox/clouds/stand_in.h"

// What all stand-ins share. A cloud supplies a Service; serve() adds the server, the lock, faults,
// the call log, the clock, and the control words that set the World.
namespace capacity::standins {

struct World {
  static constexpr int kPlenty = 100000;

  StandInOptions options;
  std::string url;       // "http://127.0.0.1:PORT"
  std::string ca_file;   // if it speaks TLS
  Seconds ahead{};       // "advance DURATION" adds to it; "now" prints now() in epoch seconds
  int fails_one_in = 0;  // "fail-one-in N": calls that fail or lose their reply; 0 for none
  Seconds lag{};         // "lag DURATION": how long a list leaves out what is new
  std::size_t page_size = kPlenty;    // "page-size N": the most items on a page
  std::map<std::string, int> stocks;  // by source
  std::map<std::string, int> quotas;  // "quota SOURCE N", in machines

  Time now() const;
  int stock(const std::string& source) const;
  int quota(const std::string& source) const;
};

struct Resource {
  std::string line;  // starts with its source's name
  bool billable = true;
};

struct Control {
  std::string usage;  // the word and its arguments: "preempt ADDRESS"
  std::function<Result<std::string>(const std::vector<std::string>& arguments)> run;
};

// One cloud's behaviour. Only one thread is in it at a time.
class Service {
 public:
  virtual ~Service() = default;

  // As in StandIn.
  virtual Settings connection() const = 0;
  virtual void add_source(const Pool& pool, const Source& source) = 0;
  virtual Result<> enforce(const std::string& /*policy*/) { return fail("it has no policies"); }
  virtual std::vector<Resource> resources() const = 0;
  virtual void powered_off(const std::string& address) = 0;
  // The conformance suite needs "vanish ADDRESS", "expire-tokens", "stranger SOURCE" (which starts
  // someone else's machine and prints its address) and, if it has Spot, "preempt ADDRESS".
  virtual std::vector<Control> controls() = 0;
  // Null if the cloud gives no notices. It is asked for once, and the Service outlives it.
  virtual std::unique_ptr<Metadata> metadata() { return nullptr; }
  // The same for the cloud's invoice, which every cloud has.
  virtual std::unique_ptr<Billing> billing() const = 0;

  // The cloud's name for the call, for faults and the log.
  virtual std::string action_of(const WireRequest& request) const = 0;
  virtual bool carries_secret(const std::string& action) const = 0;
  virtual WireReply answer(const WireRequest& request) = 0;
  // The cloud's own form of Fault::Kind::kFail or kThrottle.
  virtual WireReply refuse(const WireRequest& request, Fault::Kind kind) = 0;
  // Does whatever is due. It runs ten times a second, before each call and after each control.
  virtual void tick() = 0;
};

// The World outlives the Service, whose constructor may throw std::exception.
using MakeService = std::unique_ptr<Service> (*)(const World& world);
Result<std::unique_ptr<StandIn>> serve(const StandInOptions& options, MakeService make);

}  // namespace capacity::standins
