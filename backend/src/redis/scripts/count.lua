-- KEYS: the counts. ARGV: a name and an amount for each change. Returns the new counts.
local counts = {}
for index = 1, #ARGV, 2 do
  local count = redis.call('HINCRBY', KEYS[1], ARGV[index], ARGV[index + 1])
  if count <= 0 then redis.call('HDEL', KEYS[1], ARGV[index]) end
  counts[#counts + 1] = math.max(count, 0)
end
return counts
