#include "sandbox/clouds/ec2/controls.h"

#include "capacity/text.h"

namespace capacity::standins::ec2 {
namespace {

using Words = std::vector<std::string>;
using Outcome = Result<std::string>;

Control on_instance(Account& account, std::string usage, std::function<void(Instance&)> act) {
  return {std::move(usage), [&account, act = std::move(act)](const Words& words) -> Outcome {
            for (auto& [id, instance] : account.instances) {
              if (instance.address != words[0] && id != words[0]) continue;
              act(instance);
              return "";
            }
            return fail("no instance has the address or id {}", one_line(words[0]));
          }};
}

Control on_source(Account& account, std::string usage,
                  std::function<Outcome(Setup&, const Words&)> act) {
  return {std::move(usage), [&account, act = std::move(act)](const Words& words) -> Outcome {
            const auto found = account.setups.find(words[0]);
            if (found == account.setups.end()) {
              return fail("{} is not a source of this cloud", one_line(words[0]));
            }
            return act(found->second, words);
          }};
}

Result<int> machine_count(const std::string& word) {
  const auto count = parse_count(word);
  if (!count || *count > 1000) return fail("'{}' is not a number up to 1000", one_line(word));
  return static_cast<int>(*count);
}

Outcome set_reservation(Account& account, const Words& words) {
  const auto setup = account.setups.find(words[0]);
  const auto found = account.reservations.find(
      setup == account.setups.end() ? words[0] : setup->second.reservation);
  if (found == account.reservations.end()) return fail("no reservation {}", one_line(words[0]));
  auto& held = found->second;
  const auto& value = words[2];
  const std::map<std::string, std::string*> texts = {{"state", &held.state},
                                                     {"type", &held.type},
                                                     {"zone", &held.zone},
                                                     {"platform", &held.platform},
                                                     {"owner", &held.owner},
                                                     {"unused-payer", &held.unused_payer},
                                                     {"placement-group", &held.placement_group}};
  Result<> done;
  if (const auto text = texts.find(words[1]); text != texts.end()) {
    *text->second = value;
  } else if (words[1] == "group") {
    held.groups.insert(value);
  } else if (words[1] == "match") {
    held.open = value == "open";
  } else if (words[1] == "interruptible") {
    held.interruptible = value == "yes";
  } else if (words[1] == "size") {
    done = machine_count(value).map([&](int count) { held.total = count; });
  } else if (words[1] == "ends-in") {
    done = parse_duration(value).map([&](Seconds left) { held.end = account.world.now() + left; });
  } else {
    return fail(
        "FIELD is state, type, zone, platform, owner, unused-payer, placement-group, group, "
        "match, interruptible, size or ends-in");
  }
  return done.map([] { return std::string(); });
}

// Another install's machine of the same source, which takes a slot of the site's reservation.
Outcome start_stranger(Account& account, const Setup& setup) {
  const bool has_slot =
      !setup.reservation.empty() && account.free_in(account.reservations.at(setup.reservation)) > 0;
  return account
      .start({.launch = account.new_id("r"),
              .source = setup.source.name,
              .type = setup.source.settings.get("instance_type"),
              .zone = setup.source.zones.front(),
              .reservation = has_slot ? setup.reservation : "",
              .tags = {{"slurm-capacity:install", "stranger"},
                       {"slurm-capacity:source", setup.source.name},
                       {"slurm-capacity:orders-1", "theirs"}},
              .strangers = true})
      .address;
}

std::vector<Control> instance_controls(Account& account) {
  const auto ending = [&account](const char* usage, const char* state, const char* reason) {
    return on_instance(account, usage, [&account, state, reason](Instance& i) {
      account.change(i, state, reason);
    });
  };
  return {
      ending("preempt ADDRESS", "shutting-down", "Server.SpotInstanceTermination"),
      ending("vanish ADDRESS", "terminated", "Client.UserInitiatedShutdown"),
      ending("stop ADDRESS", "stopped", "Client.UserInitiatedShutdown"),
      on_instance(account, "protect ADDRESS", [](Instance& i) { i.protected_ = true; }),
      on_instance(account, "unprotect ADDRESS", [](Instance& i) { i.protected_ = false; }),
      on_instance(account, "untag ADDRESS", [](Instance& i) { i.tags.clear(); }),
  };
}

std::vector<Control> source_controls(Account& account) {
  const auto setting = [&account](const char* usage, void (*set)(Setup&, const Words&)) {
    return on_source(account, usage, [set](Setup& setup, const Words& words) {
      set(setup, words);
      return "";
    });
  };
  return {
      setting("empty-zone SOURCE ZONE",
              [](Setup& s, const Words& w) { s.empty_zones.insert(w[1]); }),
      setting("fail-late SOURCE", [](Setup& s, const Words&) { s.dooms = true; }),
      setting("template-group SOURCE NAME",
              [](Setup& s, const Words& w) { s.template_group = w[1]; }),
      setting("image-platform SOURCE PLATFORM",
              [](Setup& s, const Words& w) { s.platform = w[1]; }),
      setting("keep SOURCE root|data|interfaces",
              [](Setup& s, const Words& w) { s.keeps.insert(w[1]); }),
      on_source(account, "template-cards SOURCE N",
                [](Setup& setup, const Words& words) {
                  return machine_count(words[1]).map([&](int count) {
                    setup.template_cards = count;
                    return std::string();
                  });
                }),
      setting("reserved-instance SOURCE",
              [](Setup& s, const Words&) { s.zonal_reserved_instance = true; }),
      on_source(account, "stranger SOURCE",
                [&account](Setup& setup, const Words&) { return start_stranger(account, setup); }),
      on_source(account, "add-reservation SOURCE ID MACHINES",
                [&account](Setup& setup, const Words& words) {
                  return machine_count(words[2]).map([&](int count) {
                    return add_site_reservation(account, setup, words[1], count).id;
                  });
                }),
  };
}

}  // namespace

Reservation& add_site_reservation(Account& account, const Setup& setup, const std::string& id,
                                  int machines) {
  const auto& source = setup.source;
  const auto now = account.world.now();
  auto& held =
      account.reservations[id] = {.id = id,
                                  .source = source.name,
                                  .type = source.settings.get("instance_type"),
                                  .zone = source.zones.front(),
                                  .placement_group = source.settings.get("placement_group"),
                                  .total = machines,
                                  .block = source.kind == "capacity-block",
                                  .created = now,
                                  .start = now,
                                  .platform = setup.platform};
  if (held.block) held.end = next_changeover(now + 7 * kDay);
  return held;
}

std::vector<Control> account_controls(Account& account) {
  auto controls = instance_controls(account);
  std::ranges::move(source_controls(account), std::back_inserter(controls));
  controls.push_back({"set-reservation ID|SOURCE FIELD VALUE",
                      [&account](const Words& words) { return set_reservation(account, words); }});
  controls.push_back({"subnet-size SUBNET ADDRESSES", [&account](const Words& words) {
                        return machine_count(words[1]).map([&](int count) {
                          account.subnet_sizes[words[0]] = count;
                          return std::string();
                        });
                      }});
  controls.push_back({"deny ACTION", [&account](const Words& words) {
                        account.iam.deny(words[0]);
                        return "";
                      }});
  const auto flag = [&](const char* usage, bool* value) {
    controls.push_back({usage, [value](const Words& words) {
                          *value = words[0] == "yes";
                          return "";
                        }});
  };
  flag("spot-role yes|no", &account.has_spot_role);
  flag("p5-spot-quota yes|no", &account.has_p5_spot_quota);
  flag("card-types yes|no", &account.lists_card_types);
  return controls;
}

}  // namespace capacity::standins::ec2
