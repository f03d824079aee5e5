package main

import (
	"context"
	"fmt"
	"os/exec"
	"strings"
)

// wrkSummary makes wrk end with a line of figures.
const wrkSummary = `
function done(s)
  local e = s.errors
  print(string.format("summary %d %d %d %d", s.requests, s.duration, s.bytes, e.connect + e.read + e.write + e.status + e.timeout))
end
`

// wrkNewURLs makes every request different, or Ration would merge them.
const wrkNewURLs = `
local n = 0
function request()
  n = n + 1
  return "GET " .. wrk.path .. "/" .. n .. " HTTP/1.1\r\nHost: " .. wrk.host .. ":" .. wrk.port .. "\r\n\r\n"
end
`

type load struct {
	requests  int
	perSecond float64
}

// wrk loads url for one second. Any error or short reply fails it.
func wrk(ctx context.Context, script, url string) (load, error) {
	out, err := output(exec.CommandContext(ctx, "wrk", "-t1", "-c64", "-d1s", "-s", script, url))
	if err != nil {
		return load{}, err
	}
	var requests, micros, size, failures int
	_, summary, _ := strings.Cut(out, "summary ")
	if _, err := fmt.Sscan(summary, &requests, &micros, &size, &failures); err != nil {
		return load{}, fmt.Errorf("wrk printed no summary: %w\n%s", err, out)
	}
	if requests == 0 || failures > 0 || size < requests*proxyBody {
		return load{}, fmt.Errorf("not every reply was whole and a success:\n%s", out)
	}
	return load{requests, 1e6 * float64(requests) / float64(micros)}, nil
}
