-- Says whether the add with this receipt has landed, and shuts it out if it has not.
-- Key: the receipt. Arguments: its number and its lifetime.
local stored, number = tonumber(redis.call('hget', KEYS[1], 'number')) or 0, tonumber(ARGV[1])
if stored < number then
  redis.call('hset', KEYS[1], 'number', number + 1)
  redis.call('pexpire', KEYS[1], ARGV[2])
end
return stored == number and 1 or 0
