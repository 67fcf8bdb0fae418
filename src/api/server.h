#pragma once

#include <functional>
#include <memory>
#include <string>

#include "capacity/config.h"
#include "capacity/ids.h"

namespace capacity::api {

// A request whose munge credential has been checked against its method, path and body.
struct Call {
  std::string route;
  std::string body;
  Uid caller;
  std::string address;  // the peer's
  // Call once, from any thread and at any later time. The body of a status other than 200 is a
  // sentence. It is harmless if the peer has gone.
  std::function<void(int status, std::string body)> answer;
};

// Listens on threads of its own, and stops when destroyed. A call that waits holds no thread.
class Server {
 public:
  virtual ~Server() = default;
};

// `handle` runs on a server thread and must not block.
Result<std::unique_ptr<Server>> start_server(const BrokerConfig& config,
                                             std::function<void(Call)> handle);

}  // namespace capacity::api
