-- Arguments: a stage, the sort key and sequence number to start after, and a limit. Returns the jobs' rows.
local stage, after_key, after_seq = tonumber(ARGV[1]), tonumber(ARGV[2]), tonumber(ARGV[3])
local key = stage_key(stage)

-- The job at that place may have gone, and a million others may share its score, so its rank is found by halving.
local low, high = 0, redis.call('zcard', key)
while low < high do
  local middle = math.floor((low + high) / 2)
  local entry = redis.call('zrange', key, middle, middle, 'WITHSCORES')
  local sort_key, seq = tonumber(entry[2]), tonumber(string.sub(entry[1], 1, SEQ_DIGITS))
  if sort_key > after_key or (sort_key == after_key and seq > after_seq) then high = middle else low = middle + 1 end
end

local entries, rows = redis.call('zrange', key, low, low + ARGV[4] - 1, 'WITHSCORES'), {}
for at = 1, #entries, 2 do
  local member, sort_key = entries[at], tonumber(entries[at + 1])
  rows[#rows + 1] = row_of(member, stage, sort_key, redis.call('hget', records, id_of(member)) or '')
end
return rows
