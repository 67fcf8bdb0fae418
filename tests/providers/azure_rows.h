#pragma once

#include "tests/providers/rig.h"

namespace capacity::test {

inline Row azure_listed() {
  return {"Listed",
          "kind = \"azure\"\nsubscription = \"sub-1\"\ncredentials = \"/replaced.json\"",
          R"(kind = "listed"
resource_group = "Slurm"
vms = ["GPU-1", "gpu-2", "gpu-3", "gpu-4", "gpu-5", "gpu-6"])",
          {"strays"}};
}

inline Row azure_created() {
  return {"Created",
          "kind = \"azure\"\nsubscription = \"sub-1\"\ncredentials = \"managed-identity\"",
          R"(kind = "on-demand"
resource_group = "Slurm"
location = "eastus"
availability_zone = "1"
size = "Standard_ND96isr_H100_v5"
image = "/subscriptions/sub-1/resourceGroups/images/providers/Microsoft.Compute/galleries/g/images/slurm"
subnet = "/subscriptions/sub-1/resourceGroups/net/providers/Microsoft.Network/virtualNetworks/v/subnets/s"
ssh_public_key = "ssh-ed25519 AAAA")"};
}

inline Row azure_spot() {
  auto row = azure_created();
  row.name = "Spot";
  row.source.replace(0, row.source.find('\n'), R"(kind = "spot")");
  return row;
}

// After a change of the source, the site makes what it names and assigns the printed roles.
inline void apply_azure_settings(Rig& rig) {
  rig.cloud->add_source(rig.pool, rig.source);
  rig.restart();
  ASSERT_TRUE(rig.cloud->enforce(rig.connection->policy({rig.source})->json));
}

inline void use_availability_set(Rig& rig) {
  auto& values = rig.source.settings.values;
  values.erase("availability_zone");
  values["availability_set"] = std::string("infiniband");
  values["accelerated_networking"] = true;
  apply_azure_settings(rig);
}

}  // namespace capacity::test
