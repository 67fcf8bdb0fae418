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

}  // namespace capacity::test
