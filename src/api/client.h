#pragma once

#include <string>

#include "api/messages.h"
#include "capacity/config.h"

namespace capacity::api {

struct Failure {
  int status = 0;  // 0 if no reply signed by the broker came
  std::string message;
};

struct ClientOptions {
  std::string address;  // to connect from; empty for any
  Seconds timeout = kLongPoll + 10s;
};

tl::expected<std::string, Failure> post(const BrokerConfig& broker, const std::string& route,
                                        const std::string& body, const ClientOptions& options);

template <class Request>
tl::expected<typename Request::Reply, Failure> ask(const BrokerConfig& broker,
                                                   const Request& request,
                                                   const ClientOptions& options = {}) {
  const auto body = post(broker, Request::kRoute, dump_json(request), options);
  if (!body) return tl::unexpected(body.error());
  try {
    return Json::parse(*body).template get<typename Request::Reply>();
  } catch (const Json::exception& e) {
    return tl::unexpected(Failure{0, fmt::format("cannot read the broker's reply: {}", e.what())});
  }
}

}  // namespace capacity::api
