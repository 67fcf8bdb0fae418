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

// What keeps one caller from crowding out the others.
struct ServerLimits {
  // When all are taken, whoever holds the most loses their oldest.
  std::size_t connections = 16384;
  // A user's further calls wait for these to be answered. Root and long polls do not wait.
  std::size_t calls_per_user = 32;
  std::size_t body_bytes = 1U << 20U;
  std::size_t body_bytes_per_user = 64U << 20U;
  Seconds header_timeout = 10s;
  Seconds call_timeout = 5min;
};

// `handle` runs on a server thread and must not block. If it throws, the call is answered with 400.
// With a metrics_port, anyone can GET /metrics there, which `metrics` makes on a server thread.
// Raises this process's limit on open files, to have room for the connections.
Result<std::unique_ptr<Server>> start_server(const BrokerConfig& config,
                                             std::function<void(Call)> handle,
                                             ServerLimits limits = {},
                                             std::function<std::string()> metrics = {});

}  // namespace capacity::api
