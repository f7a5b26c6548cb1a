-- Arguments: ids. Returns the row of each job that exists.
local rows = {}
for index, record in ipairs(get_all(records, ARGV)) do
  for stage = READY, record and FAILED or -1 do
    local sort_key = redis.call('zscore', stage_key(stage), member_of(ARGV[index], record))
    if sort_key then
      rows[#rows + 1] = row_of(ARGV[index], stage, tonumber(sort_key), record)
      break
    end
  end
end
return rows
