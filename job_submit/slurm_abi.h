#pragma once

#include <slurm/slurm.h>
#include <slurm/slurm_errno.h>
#include <cstddef>

extern "C" {
#include <slurm/spank.h>  // for slurm_info and slurm_error

// Slurm frees what we put in a job, so it must come from Slurm's allocator. Every release exports
// these, and no public header declares them.
char* slurm_xstrdup(const char* text);
void slurm_xfree(void** memory);
void* slurm_xrecalloc(void** memory, std::size_t count, std::size_t size, bool clear, bool try_only,
                      const char* file, int line, const char* function);

// slurmctld's own, which needs the partition lock that job_submit runs under. We never look inside
// the record. It is weak, so that the plugin still loads in a program that lacks it.
[[gnu::weak]] void* find_part_record(char* name);
// These are slurmctld's too, and are guarded by the locks that it holds for job_submit.
[[gnu::weak]] extern char* default_part_name;
[[gnu::weak]] extern slurm_conf_t slurm_conf;
}
