-- KEYS: one shelf's. ARGV: from, to, the most entries, the most bytes.
-- Returns (id, entry, payload) for each.
local shelf, page, bytes = shelf_at(1), {}, 0
for _, position in ipairs(redis.call('ZRANGE', shelf.order, ARGV[1], ARGV[2], 'BYLEX', 'LIMIT', 0, ARGV[3])) do
  local id = string.sub(position, 14)
  local entry, payload = redis.call('HGET', shelf.entries, id), redis.call('HGET', shelf.payloads, id)
  if entry then page[#page + 1] = { id, entry, payload } end
  bytes = bytes + #(payload or '')
  if bytes > tonumber(ARGV[4]) then break end
end
return page
