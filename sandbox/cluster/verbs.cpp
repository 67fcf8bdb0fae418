#include "sandbox/cluster/verbs.h"

#include <csignal>
#include <fstream>

#include "base/json.h"
#include "capacity/pool.h"
#include "capacity/text.h"
#include "sandbox/cluster/guests.h"
#include "system/files.h"

namespace capacity::sandbox {
namespace {

using standins::Fault;
using standins::StandIn;
using Lines = std::vector<std::string>;

[[noreturn]] void refuse_unknown(std::string_view what, std::string_view name, const Lines& known) {
  throw std::runtime_error(fmt::format("there is no {} '{}'; there are: {}", what, one_line(name),
                                       known.empty() ? "none" : join(known, ", ")));
}

template <class Value>
const Value& look_up(std::string_view what, const std::string& name,
                     const std::map<std::string, Value>& table) {
  if (table.contains(name)) return table.at(name);
  Lines known;
  for (const auto& entry : table) known.push_back(entry.first);
  refuse_unknown(what, name, known);
}

std::map<std::string, StandIn*> chosen_clouds(const Parts& parts, const Request& request) {
  std::map<std::string, StandIn*> chosen;
  for (const auto& [name, cloud] : parts.clouds) chosen[name] = cloud.get();
  if (request.cloud.empty()) return chosen;
  return {{request.cloud, look_up("cloud", request.cloud, chosen)}};
}

Lines set_stock(const Parts& parts, const Request& request) {
  std::map<std::string, std::string> cloud_of;
  for (const auto& pool : parts.setup.config.pools) {
    for (const auto& source : pool.sources) cloud_of[source.name] = source.cloud;
  }
  parts.clouds.at(look_up("source", request.subject, cloud_of))
      ->set_stock(request.subject, request.number);
  return {};
}

Lines list_resources(const Parts& parts, const Request& request) {
  Lines lines;
  for (const auto& [name, cloud] : chosen_clouds(parts, request)) {
    const auto more = request.verb == "billable" ? cloud->billable() : cloud->resources();
    lines.insert(lines.end(), more.begin(), more.end());
  }
  return lines;
}

Lines list_calls(const Parts& parts, const Request& request) {
  std::multimap<std::int64_t, std::string> by_time;
  for (const auto& [name, cloud] : chosen_clouds(parts, request)) {
    for (const auto& call : cloud->calls()) {
      if (!request.action.empty() && call.action != request.action) continue;
      by_time.emplace(call.unix_micros, dump_json({{"cloud", name},
                                                   {"unix_micros", call.unix_micros},
                                                   {"action", call.action},
                                                   {"method", call.method},
                                                   {"target", call.target},
                                                   {"body", call.body},
                                                   {"status", call.status}}));
    }
  }
  Lines lines;
  for (auto& [time, line] : by_time) lines.push_back(std::move(line));
  return lines;
}

Lines set_fault(const Parts& parts, const Request& request) {
  static const std::map<std::string, std::optional<Fault::Kind>> kKinds{
      {"fail", Fault::Kind::kFail},
      {"throttle", Fault::Kind::kThrottle},
      {"lose-reply", Fault::Kind::kLoseReply},
      {"hold", Fault::Kind::kHold},
      {"delay", Fault::Kind::kDelay},
      {"clear", std::nullopt}};
  const auto kind = look_up("fault", request.subject, kKinds);
  for (const auto& [name, cloud] : chosen_clouds(parts, request)) {
    kind ? cloud->add_fault({*kind, request.action, request.number}) : cloud->clear_faults();
  }
  return {};
}

// The words themselves, by a source or an address, usually say which cloud is meant.
Lines control_cloud(const Parts& parts, const Request& request) {
  Lines answers;
  Lines refusals;
  const auto clouds = chosen_clouds(parts, request);
  for (const auto& [name, cloud] : clouds) {
    const auto answer = cloud->control(request.words);
    if (!answer) refusals.push_back(fmt::format("{}: {}", name, answer.error()));
    if (answer && !answer->empty()) answers.emplace_back(trim(*answer));
  }
  if (clouds.empty()) throw std::runtime_error("this sandbox has no cloud");
  if (refusals.size() == clouds.size()) throw std::runtime_error(join(refusals, "\n"));
  return answers;
}

Lines plan_boots(const Parts& parts, const Request& request) {
  static const std::map<std::string, BootFault> kFaults{
      {"hang", BootFault::kHang}, {"fail", BootFault::kFail}, {"short", BootFault::kShort}};
  parts.machines.plan_boots(look_up("boot fault", request.subject, kFaults), request.number);
  return {};
}

Lines list_machines(const Parts& parts, const Request& /*request*/) {
  return parts.machines.list();
}

Lines power_off(const Parts& parts, const Request& request) {
  Lines addresses;
  for (const auto& line : parts.machines.list()) addresses.emplace_back(split(line, ' ').front());
  if (!contains(addresses, request.subject)) refuse_unknown("machine", request.subject, addresses);
  parts.machines.halt(request.subject);
  for (const auto& [name, cloud] : parts.clouds) cloud->powered_off(request.subject);
  return {};
}

// The stand-in NVML library reads these files.
Lines drive_gpu(const Parts& parts, const Request& request) {
  std::map<std::string, fs::path> folders;
  if (request.action != "xid") folders["all"] = parts.setup.home.machine();
  for (const auto& entry : fs::directory_iterator(parts.setup.home.machine())) {
    if (entry.is_directory()) folders[entry.path().filename()] = entry.path();
  }
  const auto folder = look_up("machine", request.subject, folders);
  if (request.action == "xid") {
    std::ofstream(folder / "xids", std::ios::app)
        << fmt::format("{} {}\n", std::max(request.gpu, 0), request.number);
    return {};
  }
  if (request.number > 100) throw std::runtime_error("a load is a percentage, from 0 to 100");
  if (request.gpu >= 0 && request.subject == "all") {
    throw std::runtime_error("--index needs one machine's address");
  }
  must(write_file(folder / (request.gpu < 0 ? "load" : fmt::format("load-{}", request.gpu)),
                  request.action == "load" ? std::to_string(request.number) : "unknown"));
  return {};
}

Lines drive_daemon(const Parts& parts, const Request& request) {
  if (request.action == "start") {
    parts.cluster.start(request.verb);
  } else if (request.action == "reload") {
    parts.cluster.reload(request.verb);
  } else {
    parts.cluster.stop(request.verb, request.action == "kill" ? SIGKILL : SIGTERM);
  }
  return {};
}

}  // namespace

std::string perform_verb(const Parts& parts, const Request& request) {
  static const std::map<std::string, Lines (*)(const Parts&, const Request&)> kVerbs{
      {"stock", set_stock},      {"billable", list_resources}, {"resources", list_resources},
      {"calls", list_calls},     {"fault", set_fault},         {"control", control_cloud},
      {"boot", plan_boots},      {"machines", list_machines},  {"poweroff", power_off},
      {"gpu", drive_gpu},        {"broker", drive_daemon},     {"slurmctld", drive_daemon},
      {"slurmdbd", drive_daemon}};
  if (const auto answer = perform_guest_verb(parts, request)) return *answer;
  const auto lines = look_up("verb", request.verb, kVerbs)(parts, request);
  return lines.empty() ? "" : join(lines, "\n") + "\n";
}

}  // namespace capacity::sandbox
