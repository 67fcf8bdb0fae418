#pragma once

#include <algorithm>
#include <cstdint>

#include "capacity/pool.h"

// How a pool's machine is described to Slurm, and how it is divided among jobs that share it.
namespace capacity {

// Left alone, Slurm takes each CPU for a socket, and --gpus-per-socket then fits almost nothing.
inline int sockets_of(const Pool& pool) { return pool.cpus % 2 == 0 && pool.gpus > 1 ? 2 : 1; }

// What a job that shares a machine gets if it names no CPUs. It is 0 if they do not go round.
inline int usual_cpus_per_gpu(const Pool& pool) {
  return pool.gpus > 0 ? pool.cpus / pool.gpus : 0;
}

// What a job that shares a machine gets if it names no memory.
inline std::int64_t usual_mb_per_cpu(const Pool& pool) {
  return std::max<std::int64_t>(usable_memory_mb(pool) / pool.cpus, 1);
}

}  // namespace capacity
