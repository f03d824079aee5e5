package main

import (
	"fmt"
	"strings"
	"testing"
)

func TestBothWaysOfReadingAreBatched(t *testing.T) {
	var out strings.Builder
	if err := run(t.Context(), &out); err != nil {
		t.Fatal(err)
	}
	var concurrent, loop int
	_, err := fmt.Sscanf(out.String(), "300 concurrent reads: %d calls\n300 reads in a loop: %d calls\n", &concurrent, &loop)
	// How the concurrent reads fall into batches is up to the scheduler.
	if err != nil || concurrent < 3 || concurrent > 10 || loop != 3 {
		t.Errorf("it printed %q (%v)", &out, err)
	}
}
