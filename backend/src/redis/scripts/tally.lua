-- KEYS: one shelf's. ARGV: '1' if each of its parked entries has a group. Returns the parked and the retired.
-- Eviction takes single keys. A shelf whose keys disagree is deleted, so that a sweep lists it all again.
local shelf, call = shelf_at(1), redis.call
local parked, retired, grouped = call('ZCARD', shelf.order), call('ZCARD', shelf.retired), call('ZCARD', shelf.groups)
if call('HLEN', shelf.entries) ~= parked + retired
  or call('HLEN', shelf.group_of) ~= grouped
  or (ARGV[1] == '1' and grouped ~= parked)
  or call('SCARD', shelf.in_room) ~= tonumber(call('GET', shelf.room_taken) or 0)
then
  call('UNLINK', unpack(KEYS))
  return { 0, 0 }
end

-- Entries do without their payloads. A wrong count of bytes may show long after the eviction and its sweep.
local bytes, has_payloads = tonumber(call('GET', shelf.payload_bytes)), call('EXISTS', shelf.payloads) == 1
if (has_payloads and (bytes or -1) < 0) or (not has_payloads and (bytes or 0) ~= 0) then
  call('UNLINK', shelf.payloads, shelf.payload_bytes)
end
return { parked, retired }
