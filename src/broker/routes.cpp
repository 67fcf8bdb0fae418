#include "broker/routes.h"

#include <algorithm>

#include "api/request_json.h"
#include "capacity/text.h"

namespace capacity {
namespace {

// Only Slurm's own users send more, so nobody else can keep the loop busy with parsing.
constexpr std::size_t kLongestRequestFromUsers = 16U << 10U;

Refusal unless_short(const Broker& broker, const api::Call& call) {
  const auto& rights = broker.slurm.reading().cluster().setup;
  if (call.body.size() <= kLongestRequestFromUsers || call.caller == Uid{0} ||
      call.caller == rights.slurm_user || call.caller == rights.slurmd_user) {
    return std::nullopt;
  }
  return Answer{413, fmt::format("a user's request is at most {} bytes", kLongestRequestFromUsers)};
}

Refusal unless_user(const Broker& broker, const Waiter& waiter, Uid expected,
                    std::string_view role) {
  if (waiter.call.caller == expected || waiter.call.caller == Uid{0}) return std::nullopt;
  // Until Slurm has been read we do not know who that is.
  if (broker.is_slurm_down()) return Answer{503, broker.slurm.problem()};
  return Answer{403, fmt::format("only {} may do that", role)};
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
  Waiter waiter{.call = call,
                .deadline = broker.host.clock.instant() + kLongPoll - 1s,
                .readings_before = broker.slurm.readings_begun()};
  Refusal refusal = unless_short(broker, call);
  try {
    if (!refusal)
      refusal = route<Wake, Gate, Boot, Join, Meter, Listen, ReportNotice, GetHosts, GetStatus, Why,
                      GetBooks, Release, GetLog, FindOffers, AddWindow, CancelWindow, SetPause,
                      GetBudgets, UpdateOptions>(broker, waiter);
  } catch (const Json::exception& e) {
    refusal = Answer{400, "cannot read the request: " + one_line(e.what())};
  }
  if (refusal) {
    call.answer(refusal->status, refusal->body);
  } else if (waiter.answer) {
    broker.waiters.add(std::move(waiter));
  }
}

void amend(Broker& broker, Waiter& waiter, std::function<std::optional<Answer>(bool last)> change) {
  const auto outcome = std::make_shared<Answer>();
  waiter.needs_commit = false;
  waiter.prepare = [&broker, change = std::move(change), outcome](bool last) {
    const auto answer = change(last);
    if (!answer) return false;
    *outcome = *answer;
    if (answer->status != 200) return true;
    broker.note_change();
    broker.want_pass();
    return true;
  };
  // An admin must be able to stop spending with the disk full, too.
  waiter.answer = [&broker, outcome](bool) {
    if (outcome->status != 200) return *outcome;
    const auto& problem = broker.problem(Broker::Part::kLedger);
    return reply(api::Done{
        outcome->body +
        (problem.empty() ? ""
                         : " This holds now, but a restart would forget it: " + problem + ".")});
  };
}

void confirm(Broker& broker, Waiter& waiter, const std::string& words) {
  amend(broker, waiter, [words](bool) { return Answer{200, words}; });
}

Answer hand_on(Broker& broker, const std::string& thread, const api::Call& call,
               std::function<Answer()> work) {
  broker.host.threads.run(thread, [send = call.answer, work = std::move(work)]() -> Task {
    auto answer = work();
    send(answer.status, std::move(answer.body));
    return {};
  });
  return {Answer::kHandedOn};
}

Viewer viewer_of(const Broker& broker, const Waiter& waiter) {
  auto viewer = broker.slurm.reading().cluster().setup.viewer(waiter.call.caller);
  // Our own user owns the ledger, and must be able to pause us while Slurm is down.
  if (waiter.call.caller == broker.host.system.own_uid())
    viewer.admin = viewer.sees_all_jobs = true;
  return viewer;
}

Refusal unless_admin(const Broker& broker, const Waiter& waiter, std::string_view deed) {
  if (viewer_of(broker, waiter).admin) return std::nullopt;
  return Answer{403, fmt::format("only a Slurm administrator may {}", deed)};
}

Refusal unless_slurm_user(const Broker& broker, const Waiter& waiter) {
  return unless_user(broker, waiter, broker.slurm.reading().cluster().setup.slurm_user,
                     "SlurmUser");
}

Refusal unless_slurmd_user(const Broker& broker, const Waiter& waiter) {
  return unless_user(broker, waiter, broker.slurm.reading().cluster().setup.slurmd_user,
                     "SlurmdUser");
}

const Machine* machine_at(const Fleet& fleet, const std::string& address) {
  const auto& machines = fleet.at_address(address);
  return machines.empty() ? nullptr : *std::ranges::min_element(machines, {}, &Machine::state);
}

const Machine* calling_machine(const Fleet& fleet, const Waiter& waiter) {
  const auto* machine = machine_at(fleet, waiter.call.address);
  return machine == nullptr || fleet.order_of(*machine).stray() ? nullptr : machine;
}

Answer unknown_machine(const std::string& address) {
  return {403, "no order of ours lists the address " + address};
}

}  // namespace capacity
