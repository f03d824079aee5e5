package quota_test

import (
	"testing"
	"time"

	"github.com/ration/ration/quota"
)

func TestLimitText(t *testing.T) {
	for text, want := range map[string]quota.Limit{
		"100/m":            {Calls: 100, Per: time.Minute},
		"40/2s":            {Calls: 40, Per: 2 * time.Second},
		"100000/d fixed":   {Calls: 100000, Per: 24 * time.Hour, Fixed: true},
		"2/s burst 40":     {Calls: 2, Per: time.Second, Burst: 40},
		"200/s per api":    {Calls: 200, Per: time.Second, Scope: quota.PerAPI},
		"150000 tokens/1m": {Calls: 150000, Per: time.Minute, Unit: "tokens"},
	} {
		if got := limits(text)[0]; got != want {
			t.Errorf("%s is %+v", text, got)
		}
	}
	for _, text := range []string{"", "100", "/m", "0/s", "-1/s", "1.5/s", "5/week", "5/0s", "5/s burst", "5/s burst 2 fixed", "5/s per me", "5/400d"} {
		if err := new(quota.Limit).UnmarshalText([]byte(text)); err == nil {
			t.Errorf("%q is accepted", text)
		}
	}
}

func FuzzLimit(f *testing.F) {
	f.Add("2/s burst 40 per address")
	f.Add("150000 tokens/90s fixed")
	f.Fuzz(func(t *testing.T, text string) {
		var l, again quota.Limit
		if l.UnmarshalText([]byte(text)) != nil {
			return
		}
		if err := again.UnmarshalText([]byte(l.String())); err != nil || again != l {
			t.Errorf("%q is %+v, and then %+v, %v", text, l, again, err)
		}
	})
}
