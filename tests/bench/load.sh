# shellcheck shell=bash disable=SC2154 # start_sandbox sets $box
# What the product costs slurmctld and its host, at rest and under load.

# The default config with a real site's pace of polling, and room for that many l4 machines.
site_config() {
  capacity-sandbox config | sed -e '/^\[cloud\./a poll = "10s"' \
    -e "/^\[pool.l4\]/,/^max_machines/ s/^max_machines.*/max_machines = $1/"
  printf '[slurm]\nresume_timeout = "1h"\n'
}

jobs_in() { (($(squeue -h -r -t "$1" | wc -l) == $2)); }

# Two clusters take short turns, so that both meet the same noise.
bench_submissions() {
  start_sandbox --no-broker
  plain=$folder/plain
  capacity-sandbox up "$plain" --owner "$BASHPID" --no-broker >/dev/null
  trap 'capacity-sandbox down "$plain"; capacity-sandbox down "$box"; rm -rf "$folder"' EXIT
  sed -i '/^JobSubmitPlugins=/d' "$plain/etc/slurm.conf"
  capacity-sandbox slurmctld "$plain" stop
  capacity-sandbox slurmctld "$plain" start
  rate() { SLURM_CONF=$1/etc/slurm.conf micro submissions/timed --benchmark_format=json | jq -e '.benchmarks[0].items_per_second'; }
  for _ in $(seq 20); do
    echo "$(rate "$box") $(rate "$plain")"
    theirs=$(rate "$plain")
    echo "$(rate "$box") $theirs"
  done >rates
  cut -d ' ' -f 1 rates | row "Submissions a second"
  cut -d ' ' -f 2 rates | row "  with no plugin"
  awk '{ print 1000 * $1 / $2 }' rates | row "  per mille of that, turn by turn"
}

broker_pid() { ss -Hltnp "sport = :$(sed -n 's/^port *= *//p' "$CAPACITY_CONF")" | grep -oP 'pid=\K\d+'; }

# Prints how many milliseconds a command takes.
time_of() {
  local began
  began=$(now)
  "$@" >/dev/null
  echo $((($(now) - began) / 1000))
}

watch_idle_broker() {
  local pid ticks calls
  pid=$(broker_pid)
  used() { awk '{ print $14 + $15 }' "/proc/$pid/stat"; }
  ticks=$(used)
  calls=$(capacity-sandbox calls "$box" | wc -l)
  sleep 60
  awk -v label="$1" -v ticks=$(($(used) - ticks)) -v hertz="$(getconf CLK_TCK)" \
    -v calls=$(($(capacity-sandbox calls "$box" | wc -l) - calls)) \
    'BEGIN { printf "%-28s %5.2f%% of a core, %3d cloud calls a minute\n", label, 100 * ticks / hertz / 60, calls }'
}

bench_idle() {
  start_sandbox --config <(site_config 32)
  sbatch -Q --dws --gres=gpu:l4:1 -t 60 -o /dev/null --wrap 'sleep 3000' 2>/dev/null
  wait_until "a job runs" jobs_in RUNNING 1
  watch_idle_broker "1 machine"
  sbatch -Q --dws --gres=gpu:l4:1 -t 60 -o /dev/null --array=2-32 --wrap 'sleep 3000' 2>/dev/null
  wait_until "32 jobs run" jobs_in RUNNING 32
  watch_idle_broker "32 machines"
}

all_queued() { (($(capacity-sandbox billable "$box" | wc -l) >= $1)); }
# A gate is a shell and its subshell.
gates_are() { (($(pgrep -cf "^/bin/sh $box/etc/capacity-gate") == 2 * $1)); }

bench_crowd() {
  local began job
  start_sandbox --config <(site_config 1000)
  capacity-sandbox stock "$box" l4-flex 0
  job=$(sbatch --parsable --dws --gres=gpu:l4:1 -t 60 --array=1-1000 --wrap true 2>/dev/null)
  patience=600 wait_until "1,000 jobs wait" jobs_in CONFIGURING 1000
  wait_until "each has its gate" gates_are 1000
  # Google queues no more by default, so the other jobs wait for quota.
  patience=600 wait_until "100 orders are queued" all_queued 100
  for task in $(seq 5 5 1000); do
    time_of scapacity why "${job}_$task"
    sleep 0.1
  done | row "scapacity why, in ms, with 1,000 jobs waiting"
  began=$SECONDS
  scancel "$job"
  wait_until "no gate is left" gates_are 0
  echo "No gate is left $((SECONDS - began)) s after scancel"
  patience=600 wait_until "nothing is left in the cloud" nothing_left
  echo "Nothing is left in the cloud after $((SECONDS - began)) s"
  echo "$(capacity-sandbox calls "$box" | wc -l) cloud calls in all"
}

# Gives the ledger that many more jobs like its only one, ended over the month so far.
multiply_job() {
  sqlite3 "$(find "$box/state/" -name ledger.db)" <<SQL
CREATE TEMP TABLE copies AS
  SELECT 100 + value AS id, value * (unixepoch() - unixepoch('now', 'start of month') - 600) / $1 AS age
  FROM generate_series(1, $1) ORDER BY age DESC;
CREATE TEMP TABLE run AS SELECT key, body, submit, ended FROM runs;
CREATE TEMP TABLE stint AS SELECT * FROM stints;
INSERT INTO runs (key, live, body)
  SELECT json_object('job', id, 'submit', submit - age), 0,
         json_set(body, '$.record.key.job', id, '$.record.key.submit', submit - age, '$.family', id,
                  '$.label', CAST(id AS TEXT), '$.started', body ->> 'started' - age, '$.ended', ended - age,
                  '$.record.nodes[0].opened', NULL, '$.record.nodes[0].closed', NULL)
  FROM copies CROSS JOIN run;
INSERT INTO stints
  SELECT began - age, ended - age,
         json_replace(body, '$.machine', 'machine-' || id, '$.from', began - age, '$.to', ended - age,
                      '$.run.job', id, '$.run.submit', (body ->> '$.run.submit') - age)
  FROM copies CROSS JOIN stint;
SQL
}

has_tally() { prints '"spent"' scapacity status --json; }

bench_month() {
  local asker
  start_sandbox --config <(site_config 4; printf '[budget]\nsite = 1000000000\n')
  sbatch -Q --wait --dws --gres=gpu:l4:1 -t 5 -o /dev/null --wrap 'sleep 2' 2>/dev/null
  wait_until "nothing is left in the cloud" nothing_left
  capacity-sandbox broker "$box" stop
  multiply_job "${JOBS:-1000000}"
  capacity-sandbox broker "$box" start
  while [[ -d $box && ! -e enough ]]; do
    time_of scapacity status
    time_of scapacity why 1
    sleep 0.2
  done >answers &
  asker=$!
  SECONDS=0
  patience=900 wait_until "the month has been added up" has_tally
  echo "The first tally is there after $SECONDS s"
  runuser -u nobody -- env PATH="$PATH" sbill --from "$(date -u +%Y-%m-01)" >/dev/null
  echo "An ordinary user's sbill is done after $SECONDS s"
  touch enough
  wait "$asker"
  row "status and why meanwhile, in ms" <answers
  awk '/^VmHWM/ { printf "The broker peaks at %d MB\n", $2 / 1024 }' "/proc/$(broker_pid)/status"
}

# Slurm's own count of the time that it spends answering the broker, while two jobs come a second.
watch_slurmctld() {
  local began
  sdiag --reset >/dev/null
  began=$(now)
  for _ in $(seq 120); do
    sbatch -Q --hold -p site -o /dev/null --wrap true
    sleep 0.5
  done
  sdiag | awk -v label="$1" -v span=$(($(now) - began)) '
    /REQUEST_[A-Z_]*_INFO/ && !/STATS/ { sub(/.*total_time:/, ""); spent += $0 }
    END { printf "%-28s %5.2f%% of the time\n", label, 100 * spent / span }'
}

bench_queue() {
  start_sandbox --config <(site_config 4) --slurm-lines <(echo MaxJobCount=30000)
  micro submissions/filling >/dev/null
  echo "$(squeue -h | wc -l) jobs are queued"
  watch_slurmctld "With no cloud job"
  sbatch -Q --dws --gres=gpu:l4:1 -t 60 -o /dev/null --array=1-4 --wrap 'sleep 3000' 2>/dev/null
  watch_slurmctld "While four boot and run"
  jobs_in RUNNING 4
}
