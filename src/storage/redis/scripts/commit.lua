-- Applies a write, if it is on time and every lock that it is made under is still held.
-- Keys: the value, its draft, then the locks.
-- Arguments: the action (keep, delete, set, append or replace), the ttl (milliseconds, 'none' or 'same'), the
-- deadline in epoch milliseconds, '1' if the last lock is the edit's own and is to be released, the length of the
-- list that an append continues, how many of its entries stay, the channel ('' for none) and the topic of a wake-up,
-- each lock's token, then the entries to append or to replace the value with.
-- Returns 0 once done, -1 if the write is late, -2 if that list is gone, or the number of the first lock that is
-- not held.
local value, draft, locks = KEYS[1], KEYS[2], #KEYS - 2
local action, ttl, deadline, releases_last = ARGV[1], ARGV[2], tonumber(ARGV[3]), ARGV[4] == '1'
local length, kept = tonumber(ARGV[5]), tonumber(ARGV[6])

local lost = first_lost_lock(locks, 2, 8)
if releases_last and redis.call('get', KEYS[#KEYS]) == ARGV[8 + locks] then redis.call('del', KEYS[#KEYS]) end
if lost > 0 or action == 'keep' then return lost end
if is_late(deadline) then return -1 end

if action == 'delete' then
  redis.call('del', value)
elseif action == 'append' then
  -- A put, a forget and an expiry take no lock.
  if redis.call('type', value).ok == 'string' or redis.call('llen', value) ~= length then return -2 end
  if kept < length then redis.call('ltrim', value, 0, kept - 1) end
  push_entries(value, 8 + locks)
  if tonumber(ttl) then redis.call('pexpire', value, ttl) end
else
  if action == 'replace' then push_entries(draft, 8 + locks) end
  if ttl == 'same' then
    local left = redis.call('pttl', value)
    ttl = left < 0 and 'none' or string.format('%d', math.max(left, 1))
  end
  -- Before the rename, so that a user who may not persist stores nothing.
  if ttl == 'none' then redis.call('persist', draft) end
  redis.call('rename', draft, value)
  if ttl ~= 'none' then redis.call('pexpire', value, ttl) end
end
-- A user who may not publish still writes.
if ARGV[7] ~= '' then redis.pcall('publish', ARGV[7], ARGV[8]) end
return 0
