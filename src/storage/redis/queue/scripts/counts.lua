-- Returns how many jobs each stage has.
local counts = {}
for stage = READY, FAILED do counts[stage + 1] = redis.call('zcard', stage_key(stage)) end
return counts
