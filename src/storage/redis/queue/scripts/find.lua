-- Arguments: ids. Returns the row of each job that exists.
local function find(member, record)
  for stage = READY, FAILED do
    local sort_key = redis.call('zscore', stage_key(stage), member)
    if sort_key then return row_of(member, stage, tonumber(sort_key), record) end
  end
end

local rows = {}
for index, record in ipairs(get_all(records, ARGV)) do
  if record then rows[#rows + 1] = find(member_of(ARGV[index], record), record) end
end
return rows
