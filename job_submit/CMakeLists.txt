capacity_plugin(job_submit_capacity placement config cloud_kinds system Threads::Threads)
