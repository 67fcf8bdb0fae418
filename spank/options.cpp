#include "spank/options.h"

#include <algorithm>
#include <cerrno>
#include <cstdlib>
#include <string>

#include "capacity/job_options.h"

namespace capacity {
namespace {

Result<> check_value(const OptionSpec& option, std::string_view value) {
  if (std::string_view(program_invocation_short_name) == "scrontab") {
    return fail("scrontab would drop --{0}; write #SCRON --comment=capacity:--{0}{1}{2}",
                option.name, value.empty() ? "" : "=", value);
  }
  JobOptions options;
  return set_option(options, option.name, value);
}

// Only for a quick, local message: job_submit trusts no client, and checks again.
int on_option(int index, const char* value, int remote) noexcept {
  if (remote != 0) return 0;
  try {
    const auto checked = check_value(kJobOptions.at(index), value == nullptr ? "" : value);
    if (checked) return 0;
    slurm_error("capacity: %s", checked.error().c_str());
  } catch (const std::exception& error) {
    slurm_error("capacity: %s", error.what());
  }
  return -1;
}

// A job's environment holds its options, and Slurm would give them to every job submitted from
// it: a CPU job that tidies up after a --dws job would ask for DWS too.
void forget_inherited(const OptionSpec& option) {
  auto variable = std::string(kOptionVariablePrefix) + option.name;
  std::ranges::replace(variable, '-', '_');
  unsetenv(variable.c_str());
  unsetenv(("SLURM_SPANK_" + variable).c_str());
}

}  // namespace

void register_options(spank_t spank) {
  const bool in_client = spank_context() == S_CTX_LOCAL || spank_context() == S_CTX_ALLOCATOR;
  int index = 0;
  for (const auto& option : kJobOptions) {
    if (in_client) forget_inherited(option);
    // Slurm copies the texts, and never writes to them.
    spank_option entry{.name = const_cast<char*>(option.name),
                       .arginfo = const_cast<char*>(option.argument),
                       .usage = const_cast<char*>(option.help),
                       .has_arg = option.optional ? 2 : option.argument != nullptr,
                       .val = index++,
                       .cb = on_option};
    if (spank_option_register(spank, &entry) != ESPANK_SUCCESS) {
      slurm_error("capacity: cannot add the option --%s; does another plugin have it?",
                  option.name);
    }
  }
}

void pass_on_defaults(spank_t spank) {
  // Only job_submit reads the value, so a bad one cannot harm a step. Slurm hands a job's SPANK
  // environment on to the jobs that it submits, which is wrong once the variable has been unset.
  const char* value = std::getenv(kDefaultsVariable);
  if (value == nullptr || *value == '\0') {
    spank_job_control_unsetenv(spank, kDefaultsVariable);
  } else {
    spank_job_control_setenv(spank, kDefaultsVariable, value, 1);
  }
}

}  // namespace capacity
