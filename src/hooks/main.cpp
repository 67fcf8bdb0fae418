#include <cstdio>
#include <cstring>
#include <exception>

#include "hooks/hooks.h"

int main(int argc, char** argv) {
  const char* argument = argc > 1 ? argv[1] : "";
  if (std::strcmp(argument, "--help") == 0) {
    std::puts(
        "One of slurm-capacity's hooks, which only slurmctld runs. To see where it belongs in\n"
        "slurm.conf, run:\n  scapacity slurm-conf");
    return 0;
  }
  try {
    return capacity::hooks::CAPACITY_HOOK(argument);
  } catch (const std::exception& e) {
    std::fprintf(stderr, "%s: %s\n", argv[0], e.what());
    return 1;
  }
}
