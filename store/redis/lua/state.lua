-- How a meter lies in Redis: a hash whose field "state" holds its counts, with
-- one more field for each hold, so that a call costs the same however many are
-- in flight. Nothing is written before save.
local VERSION, MEMORY = 1, 600000

local function text(n) return string.format('%d', n) end

local function parse(packed)
  local ok, value = pcall(cmsgpack.unpack, packed)
  return ok and type(value) == 'table' and value or nil
end

-- open returns a new state for one that is missing, damaged or expired, and
-- nothing for one of a newer version. s.file is not stored.
local function open(key, now, id)
  local fields = redis.pcall('HMGET', key, 'state', id)
  local s = fields[1] and parse(fields[1])
  if s and type(s.version) == 'number' and s.version > VERSION then
    return nil
  elseif s and s.version == VERSION and s.expires > now then
    s.file = {key = key, expires = s.expires, hold = fields[2] and parse(fields[2]), gone = {}}
    return s
  end
  return {
    version = VERSION, born = now, restored = 0, expires = 0, last = 0, rival = 0, paused = 0,
    holds = 0, held = 0, sweep = 0, used = 0, at = 0, log = {},
    opens = 0, taken = 0, settled_calls = 0, settled_cost = 0, quotas = {},
    file = {key = key, new = true, gone = {}},
  }
end

-- worth is roughly how many calls forgetting s would let through.
local function worth(s, now)
  local w = s.used + s.held + (s.paused > now and 1e15 or 0)
  for _, q in ipairs(s.quotas) do
    w = w + q.limit - q.left
  end
  return w
end

-- enlist keeps a shard within its bound. Of a few meters picked at random it
-- drops, if the shard is full, the one with the least to remember.
local function enlist(index, bound, key, now, life)
  local victim, least = nil, math.huge
  for _, other in ipairs(redis.call('SRANDMEMBER', index, redis.call('SCARD', index) >= bound and 16 or 2)) do
    local s = open(other, now, '')
    if s and s.file.new then
      redis.call('SREM', index, other)
    elseif s and worth(s, now) < least then
      victim, least = other, worth(s, now)
    end
  end
  if victim and redis.call('SCARD', index) >= bound then
    redis.call('SREM', index, victim)
    redis.call('DEL', victim)
  end
  redis.call('SADD', index, key)
  if redis.call('PTTL', index) < life then
    redis.call('PEXPIRE', index, text(2 * life))
  end
end

local function save(s, now, id, index, bound)
  local file = s.file
  if s.expires <= now then
    return
  elseif file.new then
    redis.call('DEL', file.key)
    enlist(index, bound, file.key, now, s.expires - now)
  end
  for _, gone in ipairs(file.gone) do
    redis.call('HDEL', file.key, gone)
  end
  s.file = nil
  if file.hold then
    redis.call('HSET', file.key, 'state', cmsgpack.pack(s), id, cmsgpack.pack(file.hold))
  else
    redis.call('HSET', file.key, 'state', cmsgpack.pack(s))
  end
  if s.expires ~= file.expires then
    redis.call('PEXPIREAT', file.key, text(s.expires))
  end
end

local function release(s, id, h)
  s.holds, s.held = s.holds - 1, s.held - h.cost
  if s.holds == 0 then
    s.sweep = 0
  end
  table.insert(s.file.gone, id)
end

local function lapse(s, now, m, id)
  local fields, over = redis.call('HGETALL', s.file.key), {}
  s.sweep = math.huge
  for i = 1, #fields, 2 do
    local h = fields[i] ~= 'state' and parse(fields[i + 1])
    if h and h.ends > now then
      s.sweep = min(s.sweep, h.ends)
    elseif h then
      over[#over + 1] = h
      release(s, fields[i], h)
      if fields[i] == id then
        s.file.hold = nil
      end
    end
  end
  table.sort(over, function(a, b) return a.ends < b.ends end)
  for _, h in ipairs(over) do
    drain(s, h.ends, m)
    debit(s, h.ends, m, h.cost)
  end
end

local function advance(s, now, m, id)
  if s.holds > 0 and s.sweep <= now then
    lapse(s, now, m, id)
  end
  drain(s, now, m)
  for _, q in ipairs(s.quotas) do
    advance_quota(q, now)
  end
end

local function keep(s, now, m, hold)
  local ends = s.paused
  if m.Kind == CONCURRENT then
    ends = max(ends, now + hold)
  elseif m.Kind == LEARNED then
    ends = max(ends, now + hold) + MEMORY
    for _, q in ipairs(s.quotas) do
      ends = max(ends, q.reset + MEMORY)
    end
  elseif m.Kind ~= GATE then
    ends = max(ends, now + 1 + hold + back(s, now, m, s.used + s.held))
    if hold > 0 then
      ends = max(ends, now + 1 + hold + m.Period)
    end
    if s.rival > 0 then
      ends = max(ends, s.rival + 2 * m.Period)
    end
  end
  s.expires = max(s.expires, ends)
end
