-- Adds the jobs whose ids are not taken. Further keys: the last sequence numbers by queue, and the receipt.
-- Arguments: the deadline, the channel, the queue, the receipt's number and lifetime, and then for each job its id,
-- its record less the sequence number, its progress, its stage, its sort key and its run-at time. Each of the last
-- two is followed by 1 if it counts from now.
-- Returns how many were added, or -1 if the write is late.
local queues, receipt = KEYS[14], KEYS[15]
local FIRST, WIDTH = 6, 8
local now = server_time()
local last_receipt = tonumber(redis.call('hget', receipt, 'number')) or 0
if now >= tonumber(ARGV[1]) or last_receipt >= tonumber(ARGV[4]) then return -1 end

local ids = {}
for at = FIRST, #ARGV, WIDTH do ids[#ids + 1] = ARGV[at] end
local existing = get_all(records, ids)
local last_seq = tonumber(redis.call('hget', queues, ARGV[3])) or 0
local seq, seen, group_set = last_seq, {}, {}
for index, id in ipairs(ids) do
  if not existing[index] and not seen[id] then
    local at = FIRST + (index - 1) * WIDTH
    seen[id], seq = true, seq + 1
    local digits = string.format('%013d', seq)
    local member, stage, group = digits .. id, tonumber(ARGV[at + 3]), group_of(ARGV[at + 1])
    defer('hset', records, id, digits .. ARGV[at + 1])
    if ARGV[at + 2] ~= '' then defer('hset', progress, id, ARGV[at + 2]) end
    defer('zadd', stage_key(stage), ARGV[at + 5] == '1' and ARGV[at + 4] + now or ARGV[at + 4], member)
    if group ~= '' then defer('zadd', groups, '0', group .. '\0' .. member) end
    if stage == WAITING then
      group_set[group] = true
      defer('zadd', lines, '0', group .. '\0' .. member)
      if ARGV[at + 6] ~= '0' then defer('hset', delays, id, ARGV[at + 6] + ARGV[at + 7] * now) end
    end
  end
end

-- A server that is out of memory checks only a script's first write. The writes above were only deferred, so it
-- either refuses this one and stores nothing, or stores every job.
redis.call('hset', queues, ARGV[3], seq)
flush()
hand_on(group_set, now)
redis.call('hset', receipt, 'number', ARGV[4])
redis.call('pexpire', receipt, ARGV[5])
announce(ARGV[2], ARGV[3])
return seq - last_seq
