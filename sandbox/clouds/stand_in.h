#pragma once

#include <filesystem>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "capacity/config.h"

// Stand-in clouds, for the sandbox and the tests. Each speaks a real wire protocol on loopback.
namespace capacity::standins {

// What a stand-in needs from whoever runs it. Neither call may block or call back.
struct Hardware {
  // Starts a machine of this pool, and returns the 127.x address that now identifies it.
  std::function<std::string(const Pool& pool)> boot;
  std::function<void(const std::string& address)> halt;
};

// Something to go wrong with coming calls.
struct Fault {
  enum class Kind {
    kFail,       // a server error, with nothing done
    kThrottle,   // the cloud's own rate-limit refusal
    kLoseReply,  // done, and then the connection drops
    kHold,       // done, and then not answered until the faults are cleared
    kDelay,      // neither done nor answered until the faults are cleared
  };
  Kind kind = Kind::kFail;
  std::string action;  // the cloud's name for the call, as in CallRecord; empty for any
  int count = 1;
};

struct CallRecord {
  std::int64_t unix_micros = 0;  // on arrival
  std::string action;            // "resizeRequests.insert", "RunInstances"
  std::string method;
  std::string target;  // path and query
  std::string body;    // left out for calls that carry a secret
  int status = 0;      // 0 while held, and for a lost reply
};

// Safe to call from any thread. It listens from when it is made until it is destroyed.
class StandIn {
 public:
  virtual ~StandIn() = default;

  // The keys of [cloud.NAME] that lead a provider here: every endpoint and credential.
  virtual Settings connection() const = 0;
  // Creates what the site would have made beforehand for this source: templates, reservations.
  virtual void add_source(const Pool& pool, const Source& source) = 0;
  // From now on refuses every call that this Policy::json does not allow.
  virtual Result<> enforce(const std::string& policy) = 0;

  // The most machines that the source will have out at once. Running ones are left alone.
  virtual void set_stock(const std::string& source, int machines) = 0;
  // One line, starting with its source's name, for each resource of ours that costs money or waits
  // in a queue.
  virtual std::vector<std::string> billable() const = 0;
  // The same for every resource of ours, free ones such as empty groups and templates included.
  virtual std::vector<std::string> resources() const = 0;

  virtual void add_fault(const Fault& fault) = 0;
  virtual void clear_faults() = 0;
  virtual std::vector<CallRecord> calls() const = 0;
  // The machine's own system has shut down. It has been halted already.
  virtual void powered_off(const std::string& address) = 0;
  // Anything else that can happen in this cloud, such as {"preempt", ADDRESS}, {"quota", SOURCE, N}
  // or {"expire-tokens"}. An unknown word gives the list.
  virtual Result<std::string> control(const std::vector<std::string>& words) = 0;
};

struct StandInOptions {
  CloudConfig cloud;
  std::filesystem::path directory;  // for the credentials that it issues, written with mode 0600
  Hardware hardware;
  bool tls = false;  // with a certificate of its own, which connection() gives as ca_file
  std::string currency = "USD";  // of its invoice
};

// Fails for a kind of cloud that has no stand-in.
Result<std::unique_ptr<StandIn>> make_stand_in(const StandInOptions& options);

}  // namespace capacity::standins
