-- Makes the delayed jobs that are due ready, and removes the finished ones whose time is up.
-- Arguments: the channel, the queue, and the most to take from each stage. Returns how many it found.
local now, found = server_time(), 0
for _, stage in ipairs({ DELAYED, DONE, FAILED }) do
  local members = redis.call('zrangebyscore', stage_key(stage), '-inf', now, 'LIMIT', 0, ARGV[3])
  local ids = ids_of(members)
  local stored = get_all(records, ids)
  for index, member in ipairs(members) do
    defer('zrem', stage_key(stage), member)
    if stored[index] and stage == DELAYED then
      defer('zadd', stage_key(READY), rank_of(stored[index]), member)
    elseif stored[index] then
      forget(ids[index], member, group_of(stored[index]))
    end
  end
  found = found + #members
  if stage == DELAYED and #members > 0 then announce(ARGV[1], ARGV[2]) end
end
flush()
return found
