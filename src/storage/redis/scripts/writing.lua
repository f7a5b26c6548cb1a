-- What the scripts that write have in common. It is put in front of each.

-- `deadline` is in epoch milliseconds.
local function is_late(deadline)
  local now = redis.call('time')
  return now[1] * 1000 + now[2] / 1000 >= deadline
end

-- The number of the first lock that its token does not hold, or 0. The locks follow the first `keys_before` keys,
-- and their tokens follow the first `arguments_before` arguments.
local function first_lost_lock(locks, keys_before, arguments_before)
  for lock = 1, locks do
    if redis.call('get', KEYS[keys_before + lock]) ~= ARGV[arguments_before + lock] then return lock end
  end
  return 0
end

-- Pushes every argument after the first `arguments_before`. `unpack` fails at about 8,000 values.
local function push_entries(list, arguments_before)
  for first = arguments_before + 1, #ARGV, 1000 do
    redis.call('rpush', list, unpack(ARGV, first, math.min(first + 999, #ARGV)))
  end
end

