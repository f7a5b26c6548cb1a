-- Removes every job of the group that is the argument.
local group = ARGV[1]
local entries = redis.call('zrangebylex', groups, '[' .. group .. '\0', '(' .. group .. '\1')
for _, entry in ipairs(entries) do
  local member = string.sub(entry, #group + 2)
  local id = id_of(member)
  for stage = READY, FAILED do defer('zrem', stage_key(stage), member) end
  defer('zrem', lines, entry)
  defer('hdel', claims, id)
  defer('hdel', delays, id)
  forget(id, member, group)
end
defer('hdel', heads, group)
flush()
