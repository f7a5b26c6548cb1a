-- Returns the server's time, and the first sort key of each stage.
local keys = {}
for stage = READY, FAILED do
  keys[stage + 1] = tonumber(redis.call('zrange', stage_key(stage), 0, 0, 'WITHSCORES')[2]) or false
end
return { server_time(), keys }
