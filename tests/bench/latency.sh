# shellcheck shell=bash disable=SC2154 # start_sandbox sets $box
# How soon the broker acts, beside Slurm's own hooks in the same runs. Times are in microseconds
# until they are printed.

now() { date +%s%6N; }

# logged PATTERN: when slurmctld first logged it.
logged() {
  date -d "$(sed -n "/$1/ { s/^\[\([^]]*\)\].*/\1/p; q }" "$box/log/slurmctld.log")" +%s%6N
}

# first_change SINCE: the first call that changes a cloud. A read may be a poll that was due anyway.
first_change() {
  capacity-sandbox calls "$box" | jq -s --argjson since "$1" \
    'map(select(.unix_micros >= $since and .method != "GET" and (.target | test("/projects/"))
                and (.action | test("list"; "i") | not))) | first.unix_micros'
}

# first_hook NAME SINCE
first_hook() { awk -v since="$2" '$1 >= since { print; exit }' "$hooks/$1.times"; }

# sample NAME FROM TO
sample() { echo $(((${3:?} - ${2:?}) / 1000)) >>"$hooks/$1"; }

nothing_left() { [[ -z $(capacity-sandbox resources "$box") ]]; }
nodes_are_off() { [[ $(sinfo -h -p l4-excl -o %T) == 'idle~' ]]; }

# Makes Slurm's two hooks note the time before they do their work.
time_hooks() {
  local name
  for name in resume suspend; do
    printf '#!/bin/sh\ndate +%%s%%6N >>%s\nexec "$(dirname "$(cat %s)")/capacity-%s" "$@"\n' \
      "$hooks/$name.times" "$hooks/conf" "$name" >"$hooks/$name"
    install -m 666 /dev/null "$hooks/$name.times"
    chmod 755 "$hooks/$name"
    echo "${name^}Program=$hooks/$name"
  done
}

# Both times count from the host's boot, in steps of 10 ms: slurmd's exec, and the script's first line.
write_job() {
  cat >job.sh <<SCRIPT
#!/bin/sh
read -r now _ </proc/uptime
awk -v now="\$now" '{ print now * 1000 - \$22 * 1000 / $(getconf CLK_TCK) }' \\
  "/proc/\$(cat "$box/run/slurmd-\$SLURMD_NODENAME.pid")/stat"
sleep 2.\$((SLURM_JOB_ID * 7 % 10))
SCRIPT
}

submit_l4() { sbatch --parsable --dws --gres=gpu:l4:1 -t 10 job.sh 2>/dev/null; }

run_job() {
  job=$(submit_l4)
  wait_until "job $job has started" test -s "slurm-$job.out"
  cat "slurm-$job.out" >>"$hooks/$1"
  wait_until "its machine is gone" nothing_left
  wait_until "its node is off" nodes_are_off
}

cancel_waiting_job() {
  job=$(submit_l4)
  wait_until "job $job is in the queue" prints "'s queue" scapacity why "$job"
  sleep "1.$((job * 7 % 10))"
  [[ ${1:-} != no-broker ]] || capacity-sandbox broker "$box" kill
  cancelled=$(now)
  scancel "$job"
}

# The pauses keep the jobs from meeting a periodic sweep at one phase.
with_gate() (
  start_sandbox --slurm-lines <(time_hooks)
  echo "$SLURM_CONF" >"$hooks/conf"
  write_job
  for ((run = 0; run < runs; run++)); do
    sleep "0.$((run * 7 % 10))"
    run_job start
    allocated=$(logged " \(Allocate\|Started\) JobId=$job ")
    ended=$(logged "_job_complete: JobId=$job WEXIT")
    sample order "$allocated" "$(first_change "$allocated")"
    sample order-hook "$allocated" "$(first_hook resume "$allocated")"
    sample delete "$ended" "$(first_change "$ended")"
    sample delete-hook "$ended" "$(first_hook suspend "$ended")"
  done
  capacity-sandbox stock "$box" l4-flex 0
  for ((run = 0; run < runs; run++)); do
    cancel_waiting_job
    wait_until "its order is gone" nothing_left
    sample cancel "$cancelled" "$(first_change "$cancelled")"
    wait_until "its node is off" nodes_are_off
  done
  cancel_waiting_job no-broker
  wait_until "Slurm gives up on the node" prints '~' sinfo -h -t down -p l4-excl -o %T
  sample cancel-hook "$cancelled" "$(now)"
)

without_gate() (
  start_sandbox --slurm-lines <(echo PrologSlurmctld=/bin/true)
  write_job
  for ((run = 0; run < runs; run++)); do
    sleep $((run * 30 / runs))
    run_job start-sweep
  done
)

bench_latency() {
  runs=${RUNS:-10}
  hooks=$(mktemp -d)
  chmod 755 "$hooks"
  without_gate &
  with_gate
  wait $!
  echo "Milliseconds, over $runs jobs"
  row "slurmd's start to the job's script" <"$hooks/start"
  row "  with no gate" <"$hooks/start-sweep"
  row "Allocation to the first cloud call" <"$hooks/order"
  row "  to ResumeProgram" <"$hooks/order-hook"
  row "Job's end to the delete call" <"$hooks/delete"
  row "  to SuspendProgram" <"$hooks/delete-hook"
  row "scancel to the cancel call" <"$hooks/cancel"
  row "  to Slurm's own power-down (ResumeTimeout=60), once" <"$hooks/cancel-hook"
  rm -r "$hooks"
}
