-- KEYS: values, places, size. ARGV: the place to start after, the most values, the most bytes.
-- Returns (place, key, value) for each.
mend_pile(unpack(KEYS))
local found = redis.call('ZRANGE', KEYS[2], '(' .. ARGV[1], '+inf', 'BYSCORE', 'LIMIT', 0, ARGV[2], 'WITHSCORES')
local page, bytes = {}, 0
for index = 1, #found, 2 do
  local value = redis.call('HGET', KEYS[1], found[index])
  if value then page[#page + 1] = { tonumber(found[index + 1]), found[index], value } end
  bytes = bytes + #(value or '')
  if bytes > tonumber(ARGV[3]) then break end
end
return page
