#pragma once

#include <dlfcn.h>
#include <cstdlib>
#include <stdexcept>

#include "capacity/result.h"

namespace capacity::bench {

// The library that an environment variable names.
inline void* load(const char* variable, int flags) {
  const char* path = std::getenv(variable);
  void* handle = path == nullptr ? nullptr : dlopen(path, RTLD_LAZY | flags);
  if (handle == nullptr)
    throw std::runtime_error(fmt::format("cannot load ${}; use scripts/bench", variable));
  return handle;
}

template <class T>
T* symbol(void* handle, const char* name) {
  return reinterpret_cast<T*>(dlsym(handle, name));
}

}  // namespace capacity::bench
