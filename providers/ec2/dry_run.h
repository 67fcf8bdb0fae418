#pragma once

#include <string>

#include "providers/ec2/channel.h"

// Calls that EC2 judges and does not carry out.
namespace capacity::ec2 {

// No error means that the call would have been allowed.
CloudResult<> dry_run(Api& api, const std::string& action, FormFields fields);
// A launch of one machine, to be given to dry_run().
CloudResult<FormFields> trial_launch(const Channel& channel, Recipe recipe, const std::string& zone,
                                     const Tags& marks);
// Dry runs of a launch draw on the same small bucket as real ones, so this waits its turn. Other
// processes in the account draw on it unseen, so it also asks again if EC2 throttles it.
CloudResult<> dry_launch(Api& api, const FormFields& fields);

}  // namespace capacity::ec2
