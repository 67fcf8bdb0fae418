#pragma once

#include <string>
#include <vector>

#include "capacity/config.h"

namespace capacity::gce {

struct Permission {
  std::string name;
  bool releases = false;
  // A call that needs only this and changes nothing, as "METHOD path". In its path {zone} is one of
  // the source's, and {name} a name of ours that nothing has.
  std::string trial;
  // It is needed only by a template that has this part.
  std::string part;
  // It can be granted on one of the site's resources, which may be in another project: the one
  // that the config names so, or, after a slash, the one in that part of the template.
  std::string resource;
};

// All that this source's calls need, with those that release first.
std::vector<Permission> permissions_of(const Source& source);

}  // namespace capacity::gce
