#include "broker/routes.h"

#include "api/request_json.h"
#include "capacity/text.h"

namespace capacity {
namespace {

// Only Slurm's own users send more, so nobody else can keep the loop busy with parsing.
constexpr std::size_t kLongestRequestFromUsers = 16U << 10U;

Refusal unless_short(const Broker& broker, const api::Call& call) {
  const auto& rights = broker.slurm.rights();
  if (call.body.size() <= kLongestRequestFromUsers || call.caller == Uid{0} ||
      call.caller == rights.slurm_user || call.caller == rights.slurmd_user) {
    return std::nullopt;
  }
  return Answer{413, fmt::format("a user's request is at most {} bytes", kLongestRequestFromUsers)};
}

template <class Request, class... Others>
Refusal route(Broker& broker, Waiter& waiter) {
  if (waiter.call.route == Request::kRoute) {
    const auto json = api::parse_request(waiter.call.body);
    if (!json) return Answer{400, "cannot read the request: " + json.error()};
    return handle(broker, json->template get<Request>(), waiter);
  }
  if constexpr (sizeof...(Others) > 0) return route<Others...>(broker, waiter);
  return Answer{404, fmt::format("the broker has no route {}; is it older than this program?",
                                 one_line(waiter.call.route, 80))};
}

}  // namespace

void accept_call(Broker& broker, const api::Call& call) {
  using namespace api;
  Waiter waiter{.call = call, .deadline = Clock::now() + kLongPoll - 1s};
  Refusal refusal = unless_short(broker, call);
  try {
    if (!refusal)
      refusal = route<Wake, Gate, Boot, Join, Meter, GetHosts, GetStatus, Why, GetBooks, Release,
                      GetLog, FindOffers, AddWindow, CancelWindow, SetPause>(broker, waiter);
  } catch (const Json::exception& e) {
    refusal = Answer{400, "cannot read the request: " + one_line(e.what())};
  }
  if (refusal) {
    call.answer(refusal->status, refusal->body);
  } else if (waiter.answer) {
    broker.waiters.push_back(std::move(waiter));
  }
}

}  // namespace capacity
