-- The baseline for job_submit_capacity.so: the same routing for the benchmark's jobs, as a site
-- would write it. The benchmark puts `pools` before this, and checks that the two agree.

local ALLOWANCE = 15 -- minutes of boot and margin
local KEPT = 15      -- minutes for which a machine from a queue is kept after an early failure

local function given(value, unset)
  if value ~= nil and value < unset then return value end
end

local function gpus_of(tres)
  for entry in (tres or ""):gmatch("[^,]+") do
    local kind, count = entry:match("^gres[:/]gpu:([%w_]+):(%d+)$")
    if kind then return tonumber(count), kind end
    count = entry:match("^gres[:/]gpu:(%d+)$")
    if count then return tonumber(count) end
  end
  return 0
end

local function offer_of(pool, job)
  if job.gpus > pool.gpus or job.cpus > pool.cpus or job.nodes > pool.max_machines then return end
  local sources = {}
  for _, source in ipairs(pool.sources) do
    if (not job.dws or source.kind == "dws") and job.minutes + ALLOWANCE <= source.longest then
      sources[#sources + 1] = source.name
    end
  end
  if #sources == 0 then return end
  if job.nodes == 1 and (job.gpus < pool.gpus or job.minutes <= pool.short_job) then
    return { pool = pool, mode = "semi-static", gpus = job.gpus, sources = pool.warm_sources }
  end
  return { pool = pool, mode = "exclusive", gpus = job.nodes * pool.gpus, sources = sources }
end

-- Two decimals, and up to six where they are needed.
local function exact(amount)
  return (string.format("%.6f", amount):gsub("(%.%d%d%d-)0*$", "%1"))
end

function slurm_job_submit(desc, partitions, uid)
  local gpus, kind = gpus_of(desc.tres_per_node)
  if gpus == 0 or desc.partition ~= nil then return slurm.SUCCESS end
  local job = {
    gpus = gpus,
    cpus = given(desc.cpus_per_task, slurm.NO_VAL16) or 1,
    nodes = given(desc.min_nodes, slurm.NO_VAL) or 1,
    minutes = given(desc.time_limit, slurm.NO_VAL) or 60,
    dws = (desc.comment or ""):find("capacity:.*%-%-dws") ~= nil,
  }
  local best
  for _, pool in ipairs(pools) do
    local offer = (kind == nil or pool.gpu == kind) and offer_of(pool, job)
    if offer and (not best or offer.gpus * pool.rate < best.gpus * best.pool.rate) then best = offer end
  end
  if not best then
    slurm.log_user("capacity: no pool can run this job")
    return slurm.ERROR
  end

  local exclusive = best.mode == "exclusive"
  local minutes = exclusive and math.max(job.minutes, 5 + KEPT) or job.minutes
  desc.partition = best.pool.name .. (exclusive and "-excl" or "-semi")
  local per_hour = best.gpus * best.pool.rate
  desc.admin_comment = string.format("capacity:v1 pool=%s mode=%s sources=%s quote=%s,%s,%s",
    best.pool.name, best.mode, table.concat(best.sources, ","), exact(per_hour * minutes / 60),
    exact(per_hour), exact(best.pool.rate))
  slurm.log_user("capacity: %d x %s (%d GPU%s), %s, via %s; at most $%.2f%s", job.nodes,
    best.pool.name, best.gpus, best.gpus == 1 and "" or "s", best.mode,
    table.concat(best.sources, ", then "), per_hour * minutes / 60,
    exclusive and "\ncapacity: if it fails in its first 5m, its machines are kept for 15m at your " ..
      "cost; `scapacity release` ends that" or "")
  return slurm.SUCCESS
end

function slurm_job_modify() return slurm.SUCCESS end
