// Package totals holds the rules for daily totals that all stores share.
package totals

import (
	"fmt"
	"time"
	"unicode/utf8"
)

const (
	// Days is how many of the latest days are kept.
	Days = 90
	// Names is how many names a day holds. Further ones are left out.
	Names = 4096
	// NameBytes is the length of the longest name.
	NameBytes = 512
)

// CheckDay returns an error unless day is a date.
func CheckDay(day string) error {
	if _, err := time.Parse(time.DateOnly, day); err != nil {
		return fmt.Errorf("totals: day %.40q is not a date like 2026-01-31", day)
	}
	return nil
}

// Check returns an error unless add can be stored for day.
func Check(day string, add map[string]int64) error {
	for name := range add {
		if len(name) > NameBytes || !utf8.ValidString(name) {
			return fmt.Errorf("totals: name %.40q is not UTF-8 of at most %d bytes", name, NameBytes)
		}
	}
	return CheckDay(day)
}
