-- Takes or settles one call, at the time now. It mirrors Take and Settle of
-- internal/ledger, and follows meter.lua, learned.lua and state.lua.
local members, guests, seen = KEYS[1], KEYS[2], KEYS[3] -- and then one key for each meter
local verb, id, request = ARGV[1], ARGV[2], cjson.decode(ARGV[3])
local seen_life, bound = ARGV[4], tonumber(ARGV[5])

local states = {}
for i = 4, #KEYS do
  states[i - 3] = open(KEYS[i], now, id)
  if not states[i - 3] then
    return redis.error_reply('NEWER the quota state has a newer format')
  end
end

local function wait(s, m, access)
  local w, least = 0, 0
  if m.Kind == LEARNED then
    w, least = wait_learned(s, now, m, access)
  elseif m.Kind == CONCURRENT then
    w = s.holds >= m.Limit and s.sweep - now or 0
  elseif m.Kind ~= GATE then
    w, least = wait_counted(s, now, m, access)
  end
  return max(w, s.paused - now), max(least, s.paused - now)
end

local function admit(s, m, c)
  s.taken = s.taken + 1
  if m.Kind == LEARNED then
    probe(s, now, m, c.Access)
  end
  s.last = now
  if c.Access == INTERACTIVE then
    s.rival = now
  end
  if c.Hold == 0 then
    debit(s, now, m, m.Cost)
  else
    if s.holds == 0 or now + c.Hold < s.sweep then
      s.sweep = now + c.Hold
    end
    s.file.hold = {
      cost = m.Cost, ends = now + c.Hold, at = now, n = s.taken,
      settled_calls = s.settled_calls, settled_cost = s.settled_cost,
    }
    s.holds, s.held = s.holds + 1, s.held + m.Cost
  end
  keep(s, now, m, c.Hold)
end

-- restore debits what a process saw on a meter that Redis has lost since. Many
-- processes saw the same calls, so only the greatest of their counts is taken.
local function restore(s, m, sight)
  local used = sight.Used
  if m.Kind == TOKEN then
    used = min(used, floor((sight.Until - now) * m.Limit / m.Period))
  end
  if sight.Born == s.born or sight.Until <= now or used <= s.restored then
    return false
  end
  debit(s, m.Kind == SLIDING and sight.Until - m.Period or now, m, used - s.restored)
  s.restored = used
  keep(s, now, m, 0)
  return true
end

-- take returns the time, the grant, three numbers for each meter, and then the
-- quotas. Fractions travel as text, since Redis would cut them off.
local function take(c)
  local again = c.Hold == 0 and redis.call('EXISTS', seen) == 1
  local longest, blocker, least, paused, quotas, restored = 0, 0, 0, 0, {}, {}
  for i, s in ipairs(states) do
    local m = c.Meters[i]
    advance(s, now, m, id)
    restored[i] = restore(s, m, c.Sights[i])
    again = again or s.file.hold
    local w, l = wait(s, m, c.Access)
    if w > longest then
      longest, blocker = w, i - 1
    end
    least, paused = max(least, l), s.paused > now and 1 or paused
    for _, q in ipairs(s.quotas) do
      quotas[#quotas + 1] = {
        q.name, q.limit, q.window, q.each, q.per_call and 1 or 0, string.format('%.17g', q.refill), q.spread, q.memo,
        string.format('%.17g', q.left - amount(q, s.holds, s.held)), q.at, q.reset - now, q.began,
        string.format('%.17g', q.top), string.format('%.17g', q.low), q.sure and 1 or 0, q.cut, q.silent, q.probing and 1 or 0,
      }
    end
  end
  local admitted = not again and longest == 0
  local reply = (again or admitted) and {now, 1, 0, 0, 0, 0} or {now, 0, blocker, longest, least, paused}
  if admitted and c.Hold == 0 then
    redis.call('SET', seen, 1, 'PX', seen_life)
  end
  for i, s in ipairs(states) do
    local m = c.Meters[i]
    local changed = admitted and m.Kind ~= GATE
    if changed then
      admit(s, m, c)
    end
    local left, reset = status(s, now, m)
    reply[#reply + 1] = {left, reset, s.born}
    if changed or restored[i] then
      save(s, now, id, m.Guest and guests or members, bound)
    end
  end
  reply[#reply + 1] = quotas
  return reply
end

local function settle(t)
  if not redis.call('SET', seen, 1, 'NX', 'PX', seen_life) then
    return 0
  end
  for i, s in ipairs(states) do
    local e = t.Entries[i]
    advance(s, now, e, id)
    local h = s.file.hold
    if e.Keep > 0 then
      if h then
        h.ends = now + e.Keep
        s.sweep = min(s.sweep, h.ends)
      end
    else
      if h then
        release(s, id, h)
        s.file.hold = nil
      end
      if e.Kind == LEARNED then
        learn(s, now, e, t, h)
      else
        debit(s, now + 1, e, h and e.Spent or e.Spent - e.Cost)
      end
    end
    if e.Pause > 0 then
      s.paused, s.opens = max(s.paused, now + 1 + e.Pause), MUST_PROBE
    end
    keep(s, now, e, e.Keep)
    save(s, now, id, e.Guest and guests or members, bound)
  end
  return 1
end

if verb == 'take' then
  return take(request)
end
return settle(request)
