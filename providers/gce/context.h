#pragma once

#include "providers/gce/api.h"
#include "providers/gce/names.h"

namespace capacity::gce {

// What every part of one source's provider works with.
struct Context {
  Api& api;
  Pool pool;
  Source source;
  Names names;

  bool queues() const { return source.kind == "dws"; }
  bool books() const { return source.kind == "calendar"; }
};

// The `properties` of the source's own instance template.
CloudResult<Json> read_site_template(const Context& context);

}  // namespace capacity::gce
