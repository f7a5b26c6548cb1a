-- Applies changes, hands their groups on, and claims.
-- Arguments: the deadline, the channel or '', the queue, how many to claim, the claim and its lease. Then for each
-- change: the job's member and group; the stage, claim and sort key ('' for any) that it must have; and its new
-- stage ('' to remove it), sort key, 1 if that counts from now, claim and progress.
-- Returns nothing if the write is late. Otherwise a 1 or a 0 for each change, as one text, and the members, records
-- and progress of the claimed jobs.
local FIRST, WIDTH = 7, 10
local now = server_time()
if now >= tonumber(ARGV[1]) then return false end

local ids = {}
for at = FIRST, #ARGV, WIDTH do ids[#ids + 1] = id_of(ARGV[at]) end
local stored_claims = get_all(claims, ids)
local applied, group_set = {}, {}
for index, id in ipairs(ids) do
  local at = FIRST + (index - 1) * WIDTH
  local member, group, from, old_claim, old_key, to, key, from_now, claim, new_progress = unpack(ARGV, at, at + 9)
  from, to = tonumber(from), tonumber(to)
  local holds = (stored_claims[index] or '') == old_claim
    and (old_key == '' or tonumber(redis.call('zscore', stage_key(from), member)) == tonumber(old_key))
  applied[index] = holds and '1' or '0'
  if holds then
    if to ~= from then defer('zrem', stage_key(from), member) end
    if claim ~= '' then defer('hset', claims, id, claim) elseif old_claim ~= '' then defer('hdel', claims, id) end
    if to then
      defer('zadd', stage_key(to), from_now == '1' and key + now or key, member)
      defer('hset', progress, id, new_progress)
    else
      forget(id, member, group)
    end
    if group ~= '' and not (to and to < WAITING) then
      group_set[group] = true
      if from < WAITING then defer('hdel', heads, group) end
      if from == WAITING then
        defer('zrem', lines, group .. '\0' .. member)
        defer('hdel', delays, id)
      end
      if to == WAITING then defer('zadd', lines, '0', group .. '\0' .. member) end
    end
  end
end
flush()
if next(group_set) then hand_on(group_set, now) end

local count = tonumber(ARGV[4])
local members = count > 0 and redis.call('zrange', stage_key(READY), 0, count - 1) or {}
local claimed, lease_end, leases, holders = ids_of(members), string.format('%d', now + ARGV[6]), {}, {}
for index, member in ipairs(members) do
  leases[2 * index - 1], leases[2 * index] = lease_end, member
  holders[2 * index - 1], holders[2 * index] = claimed[index], ARGV[5]
end
-- A server that is out of memory checks only a script's first write, and allows a removal. So the removal comes
-- first, and workers can still drain such a server.
call_for_all('zrem', stage_key(READY), members)
call_for_all('zadd', stage_key(CLAIMED), leases)
call_for_all('hset', claims, holders)
if ARGV[2] ~= '' then announce(ARGV[2], ARGV[3]) end
return { table.concat(applied), members, get_all(records, claimed), get_all(progress, claimed) }
