#pragma once

#include <functional>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "sandbox/cluster/keeper.h"
#include "sandbox/cluster/setup.h"

namespace capacity::sandbox {

// The private cluster: munged, MariaDB, Slurm's daemons, the site's nodes and the broker. Failures
// throw, with the end of the daemon's log.
class Cluster {
 public:
  explicit Cluster(const Setup& setup);

  // Returns when a job can run in the site's partition.
  void start_slurm();
  // These three take "broker", "slurmctld" or "slurmdbd". start() returns once it answers.
  void start(const std::string& name);
  void stop(const std::string& name, int signal);
  void reload(const std::string& name);
  // Until job_submit knows the site's features, by which it routes a --constraint.
  void await_bulletin() const;

 private:
  struct Daemon {
    Program program;
    std::function<bool()> answers;
    std::unique_ptr<Kept> process;

    bool runs() const { return process && !process->has_ended(); }
  };

  void launch(const std::string& name);
  void start_database();
  void register_cluster();
  void start_site_nodes();

  const Setup& setup_;
  std::map<std::string, Daemon> daemons_;
  std::vector<std::unique_ptr<Kept>> node_services_;
};

}  // namespace capacity::sandbox
