#pragma once

#include "base/json.h"
#include "providers/shared/encoding.h"

namespace capacity::ec2 {

// Turns boto3's RunInstances arguments into Query API parameters. An error names the argument, and
// never its value.
Result<FormFields> run_instances_parameters(const Json& arguments);

}  // namespace capacity::ec2
