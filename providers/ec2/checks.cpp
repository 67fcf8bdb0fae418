#include "providers/ec2/checks.h"

#include "capacity/text.h"
#include "providers/ec2/dry_run.h"
#include "providers/ec2/leftovers.h"
#include "providers/ec2/platform.h"
#include "providers/ec2/quota.h"
#include "providers/ec2/shape.h"

namespace capacity::ec2 {
namespace {

class Checker {
 public:
  Checker(const Channel& channel, Recipe recipe) : channel_(channel), recipe_(std::move(recipe)) {}

  std::vector<Finding> run(const Pool& pool) {
    if (const auto listed = instances_tagged(channel_.api, channel_.marks()); !listed) {
      refused("cannot list instances", listed.error(), "check the cloud's region and endpoint");
      return findings_;
    }
    check_override();
    check_shape(pool);
    check_template();
    check_reservations();
    check_reserved_instances();
    check_launches();
    if (vcpus_ == 0) return findings_;
    if (auto quota = check_quota(channel_, pool, recipe_, vcpus_)) findings_.push_back(*quota);
    return findings_;
  }

 private:
  using Level = Finding::Level;

  void add(Level level, std::string what, std::string fix = {}) {
    findings_.push_back({level, std::move(what), std::move(fix)});
  }

  void refused(const std::string& what, const CloudError& error, std::string fix) {
    // A missing right is for rights() to report.
    if (is_unauthorized(error)) return;
    auto level = Level::kError;
    if (error.kind == CloudError::Kind::kAuth) {
      fix =
          "the keys are missing, wrong or expired, or this host's clock is off; check credentials";
    } else if (error.kind == CloudError::Kind::kThrottled) {
      level = Level::kWarning;
      fix = "run the check again";
    }
    add(level, what + ": " + error.message, std::move(fix));
  }

  void check_override() {
    if (!channel_.source.settings.has("overrides_file")) return;
    const auto arguments = channel_.overrides.read().value_or(Json::object());
    std::vector<std::string> names;
    for (const auto& [name, value] : arguments.items()) {
      if (contains(kOwnArguments, name)) {
        add(Level::kWarning, fmt::format("the override's {} is ignored", name), "remove it");
      } else {
        names.push_back(name);
      }
    }
    add(Level::kOk, fmt::format("the overrides for {} set {}", channel_.overrides.entry(),
                                names.empty() ? "nothing" : join(names, ", ")));
  }

  void check_shape(const Pool& pool) {
    const auto& type = recipe_.instance_type;
    const auto found = describe_type(channel_.api, type);
    if (!found) return refused("instance type " + type, found.error(), "correct instance_type");
    const int cpus = found->shape.cpus;
    const int gpus = found->shape.gpus;
    const auto memory_mb = found->shape.memory_mb;
    vcpus_ = cpus;
    if (cpus >= pool.cpus && memory_mb >= pool.memory_mb && gpus >= pool.gpus) return;
    add(Level::kError,
        fmt::format("{} has {} CPUs, {} MB and {} GPUs, and pool {} promises {}, {} and {}", type,
                    cpus, memory_mb, gpus, pool.name, pool.cpus, pool.memory_mb, pool.gpus),
        "correct instance_type, or the pool's cpus, memory and gpus");
  }

  void check_image(const LaunchTemplate& launch_template) {
    const auto image = read_image(channel_.api, recipe_);
    if (image) {
      platform_ = platform_of(*image);
    } else if (!is_unauthorized(image.error())) {
      add(Level::kWarning,
          "the image's platform and volumes were not checked: " + image.error().message,
          "name an image that exists, by its id");
    }
    const bool own_interfaces = recipe_.arguments.contains("NetworkInterfaces") ||
                                channel_.source.settings.get<std::int64_t>("efa_interfaces") > 0;
    for (auto& finding :
         check_leftovers(recipe_, launch_template, image.value_or(Image{}), !own_interfaces)) {
      findings_.push_back(std::move(finding));
    }
    if (!image) return;
    if (const auto fits = platform_to_reserve(channel_, image); !fits) {
      add(Level::kError, fits.error().message, fmt::format("set platform = \"{}\"", platform_));
    }
  }

  // The template may bring a placement group of its own.
  void check_template() {
    group_ = recipe_.placement_group;
    const auto found = read_template(channel_.api, recipe_);
    if (!found) return refused("launch template", found.error(), "create it, or correct template");
    check_image(*found);
    if (!group_.empty()) return;
    group_ = found->placement_group;
    if (group_.empty() || !(recipe_.block || channel_.reserves_per_job())) return;
    add(Level::kError, "the template's placement group " + group_ + " is not the reservation's",
        recipe_.block ? "remove it: a Capacity Block has its own placement"
                      : "set placement_group, so that each reservation is made in it");
  }

  void check_named_reservation() {
    const auto found = reservation_named(channel_.api, recipe_.reservation);
    const auto name = "reservation " + recipe_.reservation;
    if (!found) return refused(name, found.error(), "correct the id, or have it shared with you");
    const auto before = findings_.size();
    if (found->instance_type != recipe_.instance_type) {
      add(Level::kError,
          fmt::format("{} is for {}, not {}", name, found->instance_type, recipe_.instance_type),
          fmt::format("set instance_type = \"{}\", or use another", found->instance_type));
    }
    if (channel_.source.zones != std::vector{found->zone}) {
      add(Level::kError,
          fmt::format("{} is in {}, not {}", name, found->zone, join(channel_.source.zones, ", ")),
          fmt::format("set zones = [\"{}\"]", found->zone));
    }
    if (found->block != recipe_.block) {
      add(Level::kError, fmt::format("{} is {}a Capacity Block", name, found->block ? "" : "not "),
          fmt::format("set kind = \"{}\"", found->block ? "capacity-block" : "reservation"));
    }
    if (found->state == "scheduled" || found->state.ends_with("pending")) {
      add(Level::kWarning, fmt::format("{} is {}", name, found->state),
          "wait: jobs can use it from " + format_time(found->start.value_or(channel_.now())));
    } else if (!found->active()) {
      add(Level::kError, fmt::format("{} is {}", name, found->state),
          "name an active reservation, or remove the source");
    }
    if (findings_.size() == before) check_usable(*found);
  }

  void check_usable(const Reservation& reservation) {
    const auto name = "reservation " + reservation.id;
    if (recipe_.reserved && !platform_.empty() && !reservation.platform.empty() &&
        reservation.platform != platform_) {
      return add(
          Level::kError,
          fmt::format("{} is for {}, and the image is {}", name, reservation.platform, platform_),
          "use an image of that platform, or another reservation");
    }
    if (reservation.interruptible) {
      add(Level::kWarning,
          name + " is interruptible, so its owner can end machines under their jobs",
          "use it only for jobs that can be requeued");
    }
    // Reservations give their group's name, so a group that is given by its id cannot be compared.
    const bool same_group = reservation.placement_group == group_ ||
                            (group_.starts_with("pg-") && !reservation.placement_group.empty());
    if (!same_group && !reservation.placement_group.empty()) {
      add(Level::kError,
          fmt::format("{} is in placement group {}, which launches do not name", name,
                      reservation.placement_group),
          fmt::format("set placement_group = \"{}\"", reservation.placement_group));
    } else if (!same_group) {
      warn_of_group(name);
    } else if (recipe_.reserved) {
      const auto end = reservation.block ? reservation.usable_until() : reservation.end;
      add(Level::kOk,
          fmt::format("{} in {} has {} of {} free{}", name, reservation.zone, reservation.available,
                      reservation.total, end ? ", until " + format_time(*end) : ""));
    }
  }

  void warn_of_group(const std::string& holder) {
    add(Level::kWarning,
        fmt::format("{} holds its capacity outside placement group {}, so a launch may be refused "
                    "for lack of capacity",
                    holder, group_),
        "remove the placement group, or make a reservation inside it");
  }

  void check_reservations() {
    if (!recipe_.reservation.empty()) return check_named_reservation();
    if (channel_.reserves_per_job() || channel_.source.kind == "spot") return;
    if (!recipe_.reserved && group_.empty()) return;
    const auto all = current_reservations(channel_.api);
    if (!all) return refused("cannot list reservations", all.error(), "run the check again");
    bool any = false;
    for (const auto& reservation : *all) {
      const bool fits = channel_.could_use(recipe_, reservation);
      if (!reservation.active() || !(fits || !recipe_.resource_group.empty())) continue;
      if (!recipe_.resource_group.empty()) {
        const auto member = is_in_group(channel_.api, reservation.id, recipe_.resource_group);
        if (!member) return refused("resource group", member.error(), "run the check again");
        if (!*member) continue;
      }
      any = any || fits;
      if (!fits && reservation.interruptible && !recipe_.interruptible) {
        add(Level::kWarning,
            fmt::format(
                "reservation {} of the group is interruptible, so this source cannot use it",
                reservation.id),
            "add a source that names it in reservation");
      } else if (!fits) {
        add(Level::kWarning,
            fmt::format("reservation {} of the group is for {} in {}, so this source cannot use it",
                        reservation.id, reservation.instance_type, reservation.zone),
            "add a source for it, or correct instance_type and zones");
      } else if (recipe_.reserved || reservation.placement_group.empty()) {
        check_usable(reservation);
      }
    }
    if (!any && recipe_.reserved) report_no_reservation();
  }

  void report_no_reservation() {
    const auto wanted = recipe_.instance_type + " in " + join(channel_.source.zones, ", ");
    if (recipe_.block) {
      add(Level::kWarning, "no Capacity Block is active for " + wanted,
          "book one with `scapacity window add`, or set reservation");
    } else if (recipe_.resource_group.empty()) {
      add(Level::kError, "no open reservation is active for " + wanted,
          "correct instance_type and zones, or set reservation to a targeted one's id");
    } else {
      add(Level::kError, "the resource group has no active reservation for " + wanted,
          "add one to the group, or correct instance_type and zones");
    }
  }

  void check_reserved_instances() {
    if (group_.empty() || recipe_.reserved || channel_.source.kind == "spot") return;
    FormFields fields;
    add_filter(fields, "state", {"active"});
    add_filter(fields, "instance-type", {recipe_.instance_type});
    const auto reply = channel_.api.call("DescribeReservedInstances", fields);
    if (!reply) return refused("Reserved Instances", reply.error(), "run the check again");
    for (const auto item : reply->document_element().child("reservedInstancesSet")) {
      if (contains(channel_.source.zones, item.child_value("availabilityZone"))) {
        warn_of_group(
            fmt::format("zonal Reserved Instance {}", item.child_value("reservedInstancesId")));
      }
    }
  }

  CloudResult<> try_launch(const std::string& zone, const Tags& marks) {
    return trial_launch(channel_, recipe_, zone, marks).and_then([&](const FormFields& fields) {
      return dry_launch(channel_.api, fields);
    });
  }

  void check_launches() {
    if (std::ranges::count(findings_, Level::kError, &Finding::level) > 0) return;
    for (const auto& zone : channel_.source.zones) {
      const auto tried = try_launch(zone, channel_.marks());
      if (tried) {
        add(Level::kOk, fmt::format("EC2 would launch {} in {}", recipe_.instance_type, zone));
      } else if (is_unauthorized(tried.error())) {
        // Only the first zone is tried by rights().
        if (zone == channel_.source.zones.front()) return;
        add(Level::kError, "a dry run in " + zone + " was refused: " + tried.error().message,
            "the keys are right but a rule refuses this; attach what `scapacity policy " +
                channel_.cloud + "` prints");
      } else {
        refused("a dry run in " + zone + " was refused", tried.error(),
                "correct the source's keys, its template or its override");
      }
    }
    if (try_launch(channel_.source.zones.front(), {})) {
      add(Level::kWarning, "these keys can launch instances that lack this install's tag",
          "give them only what `scapacity policy " + channel_.cloud + "` prints");
    }
  }

  const Channel& channel_;
  Recipe recipe_;
  int vcpus_ = 0;
  std::string platform_;  // the image's, if it is known
  std::string group_;     // the placement group of a launch, from wherever it comes
  std::vector<Finding> findings_;
};

}  // namespace

std::vector<Finding> check_source(const Channel& channel, const Pool& pool) {
  const auto recipe = channel.recipe();
  if (!recipe) {
    return {{Finding::Level::kError, recipe.error(),
             "correct the overrides file; until then this source launches nothing"}};
  }
  return Checker(channel, *recipe).run(pool);
}

}  // namespace capacity::ec2
