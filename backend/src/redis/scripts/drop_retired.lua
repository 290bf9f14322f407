-- KEYS: one shelf's. ARGV: before. Returns how many it dropped, a bounded number at a time.
local shelf = shelf_at(1)
local ids = redis.call('ZRANGE', shelf.retired, '-inf', '(' .. ARGV[1], 'BYSCORE', 'LIMIT', 0, 1000)
if #ids > 0 then
  redis.call('HDEL', shelf.entries, unpack(ids))
  redis.call('ZREM', shelf.retired, unpack(ids))
end
return #ids
