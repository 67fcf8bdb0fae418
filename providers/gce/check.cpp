#include "providers/gce/check.h"

#include <set>

#include "providers/gce/calendar.h"
#include "providers/gce/credentials.h"
#include "providers/gce/network.h"
#include "providers/gce/quota.h"
#include "providers/gce/reservations.h"
#include "providers/gce/shape.h"
#include "providers/gce/survey.h"

namespace capacity::gce {
namespace {

// A template can hide threads and cores of its machine type.
std::int64_t visible_cpus(const Json& site, const MachineShape& shape) {
  const auto setting = [&](const char* name, std::int64_t fallback) {
    const auto value = count_at(site, "advancedMachineFeatures", name).value_or(0);
    return value > 0 ? value : fallback;
  };
  return setting("visibleCoreCount", shape.cpus / shape.threads_per_core) *
         setting("threadsPerCore", shape.threads_per_core);
}

class Checker {
 public:
  explicit Checker(const Context& context) : context_(context) {}

  std::vector<Finding> run() {
    if (const auto login = context_.api.log_in(); !login) {
      error("cannot log in: " + login.error().message,
            login.error().kind == CloudError::Kind::kAuth
                ? "set credentials to a current key of the service account, and check the clock"
                : "check the network and the endpoints");
      return findings_;
    }
    ok("Google accepts the credentials");
    if (const auto lists = Survey(context_).run({}, {}); !lists) {
      refused("list what is ours", lists.error());
    }
    const auto site = context_.api.find(site_template_path(context_.source));
    if (!site) {
      refused("read the template", site.error());
    } else if (!*site) {
      error(site_template_path(context_.source) + " does not exist",
            "create it, or correct template");
    } else {
      check_template(json_at(**site, "properties"));
    }
    return findings_;
  }

 private:
  void ok(std::string what) { findings_.push_back({Finding::Level::kOk, std::move(what), ""}); }
  void warn(std::string what, std::string fix) {
    findings_.push_back({Finding::Level::kWarning, std::move(what), std::move(fix)});
  }
  void error(std::string what, std::string fix) {
    findings_.push_back({Finding::Level::kError, std::move(what), std::move(fix)});
  }

  void refused(std::string_view deed, const CloudError& cause) {
    if (cause.message.starts_with("forbidden")) {
      error(fmt::format("the credentials are good, but may not {}: {}", deed, cause.message),
            "grant the role that scapacity policy prints for " + context_.source.cloud);
    } else {
      error(fmt::format("cannot {}: {}", deed, cause.message),
            cause.kind == CloudError::Kind::kPermanent ? "correct project and zones" : "try again");
    }
  }

  void check_template(const Json& site) {
    const auto type = text_at(site, "machineType");
    for (const auto& zone : context_.source.zones) check_shape(site, type, zone);
    check_accounts(site);
    std::ranges::move(check_network(context_, site), std::back_inserter(findings_));
    if (context_.source.settings.has("workload_policy")) check_workload_policy(type);
    if (context_.queues() && !json_at(site, "resourcePolicies").empty()) {
      warn("the template has a placement policy, which DWS does not take, so it is left out",
           "use a template without one, and set workload_policy");
    }
    if (context_.books() && !can_be_booked(type)) {
      warn("calendar mode cannot book " + type, "use an A4 or 8-GPU A3 machine type");
    }
    if (!context_.source.traits.reservation) return;
    for (const auto& zone : context_.source.zones) check_reservations(type, zone);
  }

  void check_shape(const Json& site, const std::string& type, const std::string& zone) {
    const auto found = context_.api.find(zone_path(zone, "machineTypes/" + url_encode(type)));
    if (!found) return refused("read the machine type", found.error());
    if (!*found) {
      return error(fmt::format("{} has no {}", zone, type), "take it out of the source's zones");
    }
    const auto& shape = **found;
    // A reservation has taken its quota already.
    const auto region = region_of(zone);
    if (!context_.source.traits.reservation && regions_.insert(region).second) {
      std::ranges::move(check_quota(context_, region, site, shape), std::back_inserter(findings_));
    }
    std::int64_t gpus = 0;
    for (const auto& gpu : json_at(shape, "accelerators")) {
      gpus += count_at(gpu, "guestAcceleratorCount").value_or(0);
    }
    if (gpus == 0) {
      for (const auto& gpu : json_at(site, "guestAccelerators")) {
        gpus += count_at(gpu, "acceleratorCount").value_or(0);
      }
    }
    const auto cpus = visible_cpus(site, shape_of(shape));
    const auto memory = count_at(shape, "memoryMb").value_or(0);
    const auto has = fmt::format("{} in {} has {} CPUs, {} MB and {}", type, zone, cpus, memory,
                                 counted(gpus, "GPU"));
    const auto& pool = context_.pool;
    if (cpus >= pool.cpus && memory >= pool.memory_mb && gpus >= pool.gpus) return ok(has);
    error(fmt::format("{}, but pool {} promises {} CPUs, {} MB and {}", has, pool.name, pool.cpus,
                      pool.memory_mb, counted(pool.gpus, "GPU")),
          "change the template's machine type, or the pool's shape");
  }

  void check_workload_policy(const std::string& type) {
    const auto name = context_.source.settings.get("workload_policy");
    if (!type.starts_with("a4") && !type.starts_with("a3-ultragpu")) {
      warn("Google offers DWS a workload policy on A4 and A3 Ultra machines, and this is " + type,
           "remove workload_policy if its orders are refused");
    }
    std::set<std::string> regions;
    for (const auto& zone : context_.source.zones) {
      const auto region = region_of(zone);
      if (!regions.insert(region).second) continue;
      const auto found = context_.api.find(policy_path(zone, name));
      const auto fix = fmt::format(
          "name one made by gcloud compute resource-policies create workload-policy NAME "
          "--type=high-throughput --region={}",
          region);
      if (!found) {
        refused("read the workload policy", found.error());
      } else if (!*found) {
        error(fmt::format("workload policy {} is not in {}", name, region), fix);
      } else if (!(*found)->contains("workloadPolicy")) {
        error(fmt::format("{} in {} is not a workload policy", name, region), fix);
      } else {
        ok(fmt::format("workload policy {} is in {}", name, region));
      }
    }
  }

  // Any job can ask the metadata server for its machine's token.
  void check_accounts(const Json& site) {
    const auto own = account_of(context_.api.context().config.settings);
    for (const auto& account : json_at(site, "serviceAccounts")) {
      const auto email = text_at(account, "email");
      const auto scopes = dump_json(json_at(account, "scopes"));
      const bool reaches_compute = scopes.find("auth/cloud-platform\"") != std::string::npos ||
                                   scopes.find("auth/compute\"") != std::string::npos;
      const bool is_default =
          email == "default" || email.ends_with("-compute@developer.gserviceaccount.com");
      if (!reaches_compute || (email != own && !is_default)) continue;
      warn(fmt::format(
               "every job can act as {}, {}", email,
               is_default ? "which is often an editor of the project" : "the broker's account"),
           "give the template a service account of its own, with no Compute Engine role");
    }
  }

  void check_reservations(const std::string& type, const std::string& zone) {
    const auto reservations = read_reservations(context_, zone);
    if (!reservations) return refused("read the reservations", reservations.error());
    const auto named = context_.source.settings.get("reservation");
    if (!named.empty() && (reservations->empty() || reservations->front().name != named)) {
      error(
          fmt::format("reservation {} is not in {}: it is elsewhere, or has expired", named, zone),
          "correct the source's reservation or zones");
    }
    for (const auto& reservation : *reservations) check_reservation(reservation, type);
  }

  void check_reservation(const Reservation& reservation, const std::string& type) {
    const auto it = fmt::format("reservation {} in {}", reservation.name, reservation.zone);
    if (reservation.unreadable) {
      warn(fmt::format("{} cannot be read, so its room and its kind are not known: {}", it,
                       reservation.unreadable->message),
           "grant that permission in the project that owns it");
    } else if (!reservation.machine_type.empty() && reservation.machine_type != type) {
      error(fmt::format("{} is for {}, but the template makes {}", it, reservation.machine_type,
                        type),
            "use a template that matches it");
    } else if (!reservation.specific) {
      error(it + " is open to any machine, so it cannot be asked for by name",
            "use an on-demand source whose template consumes any reservation");
    } else if (reservation.ends && *reservation.ends <= context_.api.now()) {
      error(fmt::format("{} expired at {}", it, format_time(*reservation.ends)),
            "name a current one, or remove the source");
    } else if (reservation.starts) {
      ok(fmt::format("{} starts at {}", it, format_time(*reservation.starts)));
    } else if ((context_.books() || reservation.dense.value_or(false)) && !reservation.ends) {
      warn(it + " has no end, so only their own timers end its machines if the broker is down",
           reservation.dense.value_or(false)
               ? "set poweroff_command in [node]"
               : "use kind = \"reservation\" for one that is not dense");
    } else {
      ok(fmt::format("{} has {}", it, room_in(reservation)));
    }
  }

  const Context& context_;
  std::set<std::string> regions_;  // whose quotas are checked
  std::vector<Finding> findings_;
};

}  // namespace

std::vector<Finding> check_source(const Context& context) { return Checker(context).run(); }

}  // namespace capacity::gce
