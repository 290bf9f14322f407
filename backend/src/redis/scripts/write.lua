-- KEYS: the rows' keys; then every shelf's keys, if any change has entries.
-- ARGV: the number of rows, the channel, the announcement; then for each change:
--   expected stamp ('' for absent, '-' for no row), row ('' deletes), ttl, number of entries;
--   and for each entry: shelf, id, entry, payload, budget ('' for no payload), room, group.
-- Returns (index, row) for each change that was not applied: '' for no row, 0 for no room.
local VACANT = string.rep('\0', 8)
local call, sub, args = redis.call, string.sub, ARGV
local row_count = tonumber(args[1])

local function shelf_of(arg)
  return shelf_at(row_count + 1 + 9 * args[arg])
end

local function has_room(arg)
  local shelf, id, room = shelf_of(arg), args[arg + 1], tonumber(args[arg + 5])
  return not room or call('SCARD', shelf.in_room) < room or call('SISMEMBER', shelf.in_room, id) == 1
end

local function put_entry(arg)
  local shelf, id, entry, payload = shelf_of(arg), args[arg + 1], args[arg + 2], args[arg + 3]
  local budget, room, group = tonumber(args[arg + 4]), args[arg + 5], args[arg + 6]
  local old = call('HGET', shelf.entries, id)
  if old then
    local step, old_step = tonumber(sub(entry, 1, 10)), tonumber(sub(old, 1, 10))
    local supplies_payload = step == old_step and #old > 10 and #entry > 10
      and call('HEXISTS', shelf.payloads, id) == 0
    if step <= old_step and not supplies_payload then return end
    if #old > 10 then
      call('DECRBY', shelf.payload_bytes, call('HSTRLEN', shelf.payloads, id))
      call('HDEL', shelf.payloads, id)
      call('ZREM', shelf.order, sub(old, 11, 23) .. id)
      if call('SREM', shelf.in_room, id) == 1 then call('DECRBY', shelf.room_taken, 1) end
      local old_group = call('HGET', shelf.group_of, id)
      if old_group then
        call('ZREM', shelf.groups, old_group .. id)
        call('HDEL', shelf.group_of, id)
      end
    else
      call('ZREM', shelf.retired, id)
    end
  end
  call('HSET', shelf.entries, id, entry)
  if #entry == 10 then
    call('ZADD', shelf.retired, now_millis(), id)
    return
  end
  call('ZADD', shelf.order, 0, sub(entry, 11, 23) .. id)
  if room ~= '' and call('SADD', shelf.in_room, id) == 1 then call('INCRBY', shelf.room_taken, 1) end
  if group ~= '' then
    call('ZADD', shelf.groups, 0, group .. id)
    call('HSET', shelf.group_of, id, group)
  end
  if budget and (call('GET', shelf.payload_bytes) or 0) + #payload <= budget then
    call('HSET', shelf.payloads, id, payload)
    call('INCRBY', shelf.payload_bytes, #payload)
  end
end

local rows = row_count > 0 and call('MGET', unpack(KEYS, 1, row_count))
-- Rows that never expire, claims above all, are saved up for one MSET.
local unsaved, unsaved_count = {}, 0
local function save()
  if unsaved_count > 0 then call('MSET', unpack(unsaved, 1, unsaved_count)) end
  unsaved_count = 0
end

local written, refused = {}, {}
local arg, change, row_index = 4, 0, 0
while args[arg] do
  local expect, row, ttl, entries = args[arg], args[arg + 1], args[arg + 2], args[arg + 3]
  local first_entry = arg + 4
  arg = entries == '0' and first_entry or first_entry + 7 * entries
  local key, refusal
  if expect ~= '-' then
    row_index = row_index + 1
    key = KEYS[row_index]
    local current = written[key]
    if current == nil then current = rows[row_index] else save() end
    if current then
      local stamp = sub(current, 1, 8)
      if stamp ~= expect and (stamp == VACANT or stamp ~= sub(row, 1, 8)) then refusal = current end
    elseif expect ~= VACANT and expect ~= '' then
      refusal = ''
    end
  end
  for entry = first_entry, arg - 1, 7 do
    if not refusal and not has_room(entry) then refusal = 0 end
  end
  if refusal then
    refused[#refused + 1] = { change, refusal }
  else
    if key then
      if row == '' then call('DEL', key)
      elseif ttl == '' then
        unsaved[unsaved_count + 1], unsaved[unsaved_count + 2], unsaved_count = key, row, unsaved_count + 2
      else call('SET', key, row, 'PX', ttl) end
      written[key] = row ~= '' and row
    end
    for entry = first_entry, arg - 1, 7 do put_entry(entry) end
  end
  change = change + 1
end
save()
if args[3] ~= '' then call('PUBLISH', args[2], args[3]) end
return refused
