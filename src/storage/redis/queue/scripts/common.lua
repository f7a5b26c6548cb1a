-- Goes before each of the queues' scripts. docs/format.md describes the keys.
-- The first six keys are the stages' sorted sets, in the order of the stages' numbers.
local READY, DELAYED, CLAIMED, WAITING, DONE, FAILED = 0, 1, 2, 3, 4, 5
local records, progress, claims, delays = KEYS[7], KEYS[8], KEYS[9], KEYS[10]
local heads, lines, groups = KEYS[11], KEYS[12], KEYS[13]
local SEQ_DIGITS = 13

local function stage_key(stage) return KEYS[stage + 1] end

-- A member of a sorted set is the job's sequence number and then its id, so equal scores sort by age.
local function id_of(member) return string.sub(member, SEQ_DIGITS + 1) end

local function member_of(id, record) return string.sub(record, 1, SEQ_DIGITS) .. id end

local function rank_of(record) return 0 - tonumber(string.match(record, '^%d+ (%-?%d+)')) end

local function group_of(record) return string.match(record, '^[^%z]*%z([^%z]*)') end

local function server_time()
  local time = redis.call('time')
  return time[1] * 1000 + math.floor(time[2] / 1000)
end

-- One command for many jobs costs far less than one for each. `unpack` fails at about 8,000 values.
local function call_for_all(command, key, values)
  for first = 1, #values, 2000 do
    redis.call(command, key, unpack(values, first, math.min(first + 1999, #values)))
  end
end

local function get_all(key, ids)
  if #ids == 0 then return {} end
  if #ids <= 2000 then return redis.call('hmget', key, unpack(ids)) end
  local values = {}
  for first = 1, #ids, 2000 do
    local some = redis.call('hmget', key, unpack(ids, first, math.min(first + 1999, #ids)))
    for index = 1, #some do values[first + index - 1] = some[index] end
  end
  return values
end

local function ids_of(members)
  local ids = {}
  for index = 1, #members do ids[index] = id_of(members[index]) end
  return ids
end

-- Writes wait here, by key, until `flush`. Each key's removals are made before its additions.
local deferred = { zrem = {}, hdel = {}, zadd = {}, hset = {} }

local function defer(command, key, first, second)
  local values = deferred[command][key]
  if not values then
    values = {}
    deferred[command][key] = values
  end
  local count = #values
  values[count + 1] = first
  values[count + 2] = second
end

local function flush()
  for _, command in ipairs({ 'zrem', 'hdel', 'zadd', 'hset' }) do
    for key, values in pairs(deferred[command]) do call_for_all(command, key, values) end
    deferred[command] = {}
  end
end

local function forget(id, member, group)
  defer('hdel', records, id)
  defer('hdel', progress, id)
  if group ~= '' then defer('zrem', groups, group .. '\0' .. member) end
end

-- Gives each of these groups that has no head the first of its waiting jobs. It reads the heads and the lines, so the
-- caller must `flush` first.
local function hand_on(group_set, now)
  for group in pairs(group_set) do
    local first = not redis.call('hget', heads, group)
      and redis.call('zrangebylex', lines, '[' .. group .. '\0', '(' .. group .. '\1', 'LIMIT', 0, 1)[1]
    if first then
      local member = string.sub(first, #group + 2)
      local id = id_of(member)
      local run_at = tonumber(redis.call('hget', delays, id))
      defer('zrem', lines, first)
      defer('zrem', stage_key(WAITING), member)
      defer('hset', heads, group, id)
      if run_at then defer('hdel', delays, id) end
      if run_at and run_at > now then
        defer('zadd', stage_key(DELAYED), run_at, member)
      else
        defer('zadd', stage_key(READY), rank_of(redis.call('hget', records, id)), member)
      end
    end
  end
  flush()
end

-- A user who may not publish still adds jobs, and workers then find them within a second.
local function announce(channel, queue) redis.pcall('publish', channel, queue) end

-- What is stored of a job, in the order in which the Rust side reads it.
local function row_of(member, stage, sort_key, record)
  local id = id_of(member)
  local function field(key) return redis.call('hget', key, id) or '' end
  return { member, stage, sort_key, record, field(progress), field(claims), field(delays) }
end
