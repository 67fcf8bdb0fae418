#include "capacity/text.h"
#include "providers/clouds.h"
#include "scapacity/command.h"

namespace capacity::cli {
namespace {

struct PolicyOptions {
  std::string cloud;
  std::string format = "json";
};

Result<> print_policy(const Config& config, const PolicyOptions& options) {
  const auto policy = policy_of(config, options.cloud);
  if (!policy) return tl::unexpected(policy.error());
  fmt::print("{}\n", trim(options.format == "json" ? policy->json : policy->terraform));
  // Apart from the grant, so that the output can be applied as it is.
  for (const auto& note : policy->notes) fmt::print(stderr, "note: {}\n", note);
  return {};
}

}  // namespace

void add_policy(CLI::App& app) {
  auto [command, options] =
      add_command(app, "policy", "Print the smallest grant that the broker needs in one cloud",
                  "scapacity policy google --format terraform > capacity-role.tf", print_policy);
  command.add_option("name", options.cloud, "As in the config's [cloud.NAME]")->required();
  command.add_option("--format", options.format, "The cloud's own JSON, or Terraform")
      ->check(CLI::IsMember({"json", "terraform"}))
      ->capture_default_str();
}

}  // namespace capacity::cli
