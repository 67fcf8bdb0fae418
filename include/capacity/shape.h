#pragma once

#include <algorithm>
#include <cstdint>

#include "capacity/pool.h"

// How a pool's machine is described to Slurm, and how it is divided among jobs that share it.
namespace capacity {

inline int threads_of(const Pool& pool) { return std::max(pool.threads_per_core, 1); }
inline int cores_of(const Pool& pool) { return pool.cpus / threads_of(pool); }

// Where the config does not say, this guesses. Left alone, Slurm would take each CPU for a socket,
// and --gpus-per-socket would then fit almost nothing.
inline int sockets_of(const Pool& pool) {
  if (pool.sockets > 0) return pool.sockets;
  return cores_of(pool) % 2 == 0 && pool.gpus > 1 ? 2 : 1;
}

// What a job that shares a machine gets if it names no CPUs. It is 0 if they do not go round. Slurm
// hands out whole cores, so a thread more would leave the last GPU with none.
inline int usual_cpus_per_gpu(const Pool& pool) {
  return pool.gpus > 0 ? cores_of(pool) / pool.gpus * threads_of(pool) : 0;
}

// What a job that shares a machine gets if it names no memory.
inline std::int64_t usual_mb_per_cpu(const Pool& pool) {
  return std::max<std::int64_t>(usable_memory_mb(pool) / pool.cpus, 1);
}

}  // namespace capacity
