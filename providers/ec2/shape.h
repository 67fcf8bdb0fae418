#pragma once

#include <string>
#include <vector>

#include "providers/ec2/api.h"

namespace capacity::ec2 {

struct InstanceType {
  MachineShape shape;
  std::vector<int> efa_cards;  // the network cards that take an EFA, in order
  int most_efas = 0;           // no more than there are such cards
};

CloudResult<InstanceType> describe_type(Api& api, const std::string& name);

}  // namespace capacity::ec2
