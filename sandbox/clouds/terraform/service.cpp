#include "sandbox/clouds/shared/service.h"

#include <stdexcept>

#include "capacity/text.h"
#include "sandbox/clouds/shared/keys.h"
#include "sandbox/clouds/terraform/routes.h"
#include "system/files.h"

namespace capacity::standins {
namespace terraform {
namespace {

using Words = std::vector<std::string>;

class TerraformService final : public Service {
 public:
  explicit TerraformService(const World& world)
      : site_{{world},
              world.options.cloud.settings.get("workspace"),
              world.options.cloud.settings.get<std::string>("variable", "pool")},
        token_file_(world.options.directory / (world.options.cloud.name + "-token")) {
    issue_token();
  }

  Settings connection() const override {
    return {{{"endpoint", site_.workspace.world.url},
             {"credentials", token_file_},
             {"addresses_output", std::string("addresses")}}};
  }

  void add_source(const Pool& pool, const Source& source) override {
    site_.workspace.sources[source.name] = {pool, source};
  }

  Result<> enforce(const std::string& policy) override {
    const auto json = Json::parse(policy, nullptr, false);
    const Json::json_pointer attributes("/data/attributes");
    if (!json.contains(attributes)) return fail("the policy is not a team's access to a workspace");
    site_.access = json.at(attributes);
    return {};
  }

  std::unique_ptr<Billing> billing() const override {
    return std::make_unique<PlainBilling>([this] {
      std::vector<Billed> all;
      for (const auto& instance : site_.workspace.instances) {
        if (instance.destroyed || instance.tainted) continue;
        all.push_back({Billed::Kind::kMachine, instance.name, instance.name, instance.source});
      }
      return all;
    });
  }

  std::vector<Resource> resources() const override {
    std::vector<Resource> found;
    for (const auto& instance : site_.workspace.instances) {
      if (instance.destroyed || instance.source.empty()) continue;
      found.push_back(
          {fmt::format("{} instance {} {}", instance.source, instance.name, instance.address),
           !instance.tainted});
    }
    for (const auto& [source, setup] : site_.workspace.sources) {
      for (const auto& name : setup.second.settings.get<Words>("instances")) {
        if (site_.workspace.variable.find('"' + name + '"') == std::string::npos) continue;
        found.push_back({fmt::format("{} name {} in the variable", source, name), false});
      }
    }
    return found;
  }

  // Terraform knows nothing of a machine's power.
  void powered_off(const std::string& /*address*/) override {}

  std::vector<Control> controls() override {
    auto& workspace = site_.workspace;
    const auto doing = [](const char* usage, auto act) {
      return Control{usage, [act](const Words& words) {
                       act(words);
                       return "";
                     }};
    };
    return {
        {"vanish ADDRESS", [this](const Words& words) { return vanish(words[0]); }},
        {"stranger SOURCE", [this](const Words& words) { return add_stranger(words[0]); }},
        {"variable", [&](const Words&) { return workspace.variable; }},
        doing("set-variable VALUE", [&](const Words& words) { workspace.variable = words[0]; }),
        doing("fail-apply ERROR", [&](const Words& words) { workspace.next_error = words[0]; }),
        doing("variable-set VALUE",
              [&](const Words& words) {
                workspace.variable_sets.push_back({words[0], false});
              }),
        doing("priority-set VALUE",
              [&](const Words& words) {
                workspace.variable_sets.push_back({words[0], true});
              }),
        doing("structured-logs", [&](const Words&) { workspace.structured_logs = true; }),
        // Someone starts a run, and neither confirms nor discards its plan.
        doing("plan",
              [&](const Words&) {
                workspace.runs.push_back(
                    {.id = fmt::format("run-theirs{}", workspace.runs.size())});
              }),
        doing("discard",
              [&](const Words&) {
                for (auto& run : workspace.runs) {
                  if (run.status == "planned") run.status = "discarded";
                }
              }),
        doing("lock", [&](const Words&) { workspace.locked_by_person = true; }),
        doing("unlock", [&](const Words&) { workspace.locked_by_person = false; }),
        doing("owner-token", [this](const Words&) { site_.access = nullptr; }),
        doing("expire-tokens", [this](const Words&) { issue_token(); }),
    };
  }

  std::string action_of(const WireRequest& request) const override { return route_of(request); }
  bool carries_secret(const std::string& /*action*/) const override { return false; }
  WireReply answer(const WireRequest& request) override { return answer_route(site_, request); }

  WireReply refuse(const WireRequest& /*request*/, Fault::Kind kind) override {
    return kind == Fault::Kind::kThrottle ? error_reply(429, "Too many requests")
                                          : error_reply(500, "internal server error");
  }

  void tick() override { site_.workspace.tick(); }

 private:
  void issue_token() {
    site_.token = random_hex(14) + ".atlasv1." + random_hex(67);
    if (const auto written = write_file(token_file_, site_.token + "\n", 0600); !written) {
      throw std::runtime_error(written.error());
    }
  }

  Result<std::string> vanish(const std::string& address) {
    for (auto& instance : site_.workspace.instances) {
      if (instance.address != address || instance.destroyed) continue;
      site_.workspace.destroy(instance);
      return "";
    }
    return fail("no instance has the address {}", one_line(address));
  }

  // Another pool's instance, which the variable names and no source lists.
  Result<std::string> add_stranger(const std::string& source) {
    auto& workspace = site_.workspace;
    auto names = Json::parse(workspace.variable, nullptr, false);
    if (!workspace.sources.contains(source) || !names.is_array()) {
      return fail("it needs a source of this cloud, and a list in the variable");
    }
    const auto name = fmt::format("stranger{}", workspace.instances.size() + 1);
    const auto address = workspace.world.options.hardware.boot(workspace.sources.at(source).first);
    workspace.instances.push_back({name, "", address, workspace.world.now()});
    names.push_back(name);
    workspace.variable = names.dump();
    return address;
  }

  Site site_;
  std::string token_file_;
};

}  // namespace
}  // namespace terraform

std::unique_ptr<Service> make_terraform_service(const World& world) {
  return std::make_unique<terraform::TerraformService>(world);
}

}  // namespace capacity::standins
