#include "model/cluster.h"

#include "capacity/text.h"

namespace capacity {

bool Viewer::may_see(Uid owner, const std::string& account) const {
  return sees_all_jobs || owner == uid || contains(coordinates, account);
}

Viewer SlurmSetup::viewer(Uid uid) const {
  const auto found = privileged.find(uid);
  Viewer viewer = found == privileged.end() ? Viewer{.uid = uid} : found->second;
  viewer.admin = viewer.admin || uid == Uid{0} || uid == slurm_user;
  viewer.sees_all_jobs = viewer.sees_all_jobs || viewer.admin || !private_jobs;
  return viewer;
}

}  // namespace capacity
