#include <spdlog/sinks/stdout_sinks.h>
#include <spdlog/spdlog.h>
#include <CLI/CLI.hpp>

#include "broker/daemon.h"
#include "manual/manual.h"
#include "system/files.h"

int main(int argc, char** argv) {
  CLI::App app(
      "The slurm-capacity broker: gets cloud machines for Slurm's jobs, and gives them back.",
      "capacityd");
  app.footer(
      "It runs in the foreground and logs to standard error. It reloads its config when the file\n"
      "changes, and on SIGHUP.\n\nExample: capacityd --config /etc/slurm/capacity.toml");
  app.set_version_flag("--version", CAPACITY_VERSION);
  capacity::add_manual(app);
  auto config = capacity::config_path().string();
  app.add_option("--config", config, "The config file")->capture_default_str();
  CLI11_PARSE(app, argc, argv);

  spdlog::set_default_logger(spdlog::stderr_logger_mt("capacityd"));
  spdlog::set_pattern("%Y-%m-%dT%H:%M:%S.%eZ %l: %v", spdlog::pattern_time_type::utc);
  const auto ran = capacity::run_daemon(config);
  if (!ran) spdlog::critical("{}", ran.error());
  return ran ? 0 : 1;
}
