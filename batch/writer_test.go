package batch_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"pgregory.net/rapid"

	"github.com/ration/ration/batch"
)

type writerConfig = batch.WriterConfig[string, string]

// write saves every item that does not begin with "bad".
func (b *batches) write(ctx context.Context, items []string) ([]string, error) {
	if err := b.take(ctx, items); err != nil {
		return nil, err
	}
	results, failed := make([]string, len(items)), batch.Errors[int]{}
	for i, item := range items {
		if results[i] = "saved " + item; strings.HasPrefix(item, "bad") {
			failed[i] = errBad
		}
	}
	return results, failed
}

func writer(t interface{ Fatal(...any) }, c writerConfig) *batch.Writer[string, string] {
	w, err := batch.NewWriter(c)
	if err != nil {
		t.Fatal(err)
	}
	return w
}

func add(t *testing.T, w *batch.Writer[string, string], items ...string) (receipts []*batch.Receipt[string]) {
	t.Helper()
	for _, item := range items {
		r, err := w.Add(t.Context(), item)
		if err != nil {
			t.Fatal(err)
		}
		receipts = append(receipts, r)
	}
	return receipts
}

func TestAWriterGathersByCountBytesAndTimeAndFlushesOnClose(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var b batches
		w := writer(t, writerConfig{Write: b.write, Max: 3, MaxBytes: 6, Size: func(s string) int { return len(s) }, Wait: time.Minute})
		add(t, w, "a", "b", "c", "dddd", "eee")
		if _, err := w.Add(t.Context(), "too long"); err == nil || !strings.Contains(err.Error(), "MaxBytes") {
			t.Errorf("an item above MaxBytes gave %v", err)
		}
		time.Sleep(time.Minute - time.Second)
		b.want(t, "a b c", "dddd")
		time.Sleep(2 * time.Second)
		add(t, w, "f")
		began := time.Now()
		if err := w.Close(t.Context()); err != nil || time.Since(began) != latency {
			t.Errorf("Close gave %v after %v", err, time.Since(began))
		}
		b.want(t, "a b c", "dddd", "eee", "f")
		if _, err := w.Add(t.Context(), "g"); !errors.Is(err, batch.ErrClosed) {
			t.Errorf("after Close, Add gave %v", err)
		}
	})
}

func TestAFullWriterPushesBack(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var b batches
		w, began := writer(t, writerConfig{Write: b.write, Max: 2, MaxPending: 4}), time.Now()
		add(t, w, "a", "b", "c", "d")
		ctx, cancel := context.WithTimeout(t.Context(), latency/2)
		defer cancel()
		if _, err := w.Add(ctx, "lost"); !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("got %v", err)
		}
		if add(t, w, "e"); time.Since(began) != latency {
			t.Errorf("there was room after %v", time.Since(began))
		}
		w.Close(t.Context())
		b.want(t, "a b", "c d", "e")
	})
}

func TestCloseReportsTheFailuresThatNobodySaw(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := writer(t, writerConfig{Write: new(batches).write})
		receipts := add(t, w, "a", "bad1", "bad2", "bad3")
		if result, err := receipts[0].Wait(t.Context()); result != "saved a" || err != nil {
			t.Errorf("a: got %q, %v", result, err)
		}
		for range 2 {
			if _, err := receipts[1].Wait(t.Context()); !errors.Is(err, errBad) {
				t.Errorf("bad1: got %v", err)
			}
		}
		if err := w.Close(t.Context()); !errors.Is(err, errBad) || !strings.Contains(err.Error(), "2 items") {
			t.Errorf("Close gave %v", err)
		}
	})
}

func TestACloseThatRunsOutOfTimeSaysWhatBecameOfEachItem(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := writer(t, writerConfig{Write: new(batches).write, Max: 1})
		receipts := add(t, w, "sent", "queued")
		ctx, cancel := context.WithTimeout(t.Context(), latency/2)
		defer cancel()
		if err := w.Close(ctx); !errors.Is(err, batch.ErrOutcomeUnknown) {
			t.Errorf("Close gave %v", err)
		}
		for i, want := range []error{batch.ErrOutcomeUnknown, batch.ErrClosed} {
			if _, err := receipts[i].Wait(t.Context()); !errors.Is(err, want) {
				t.Errorf("item %d: got %v, want %v", i, err, want)
			}
		}
	})
}

func TestResultsThatCannotBeMatchedToItemsAreAnUnknownOutcome(t *testing.T) {
	for name, write := range map[string]func() ([]string, error){
		"too few":       func() ([]string, error) { return []string{"saved b"}, nil },
		"a wrong index": func() ([]string, error) { return nil, batch.Errors[int]{2: errBad} },
		"a panic":       func() ([]string, error) { panic("boom") },
	} {
		synctest.Test(t, func(t *testing.T) {
			w := writer(t, writerConfig{Write: func(context.Context, []string) ([]string, error) { return write() }})
			for _, r := range add(t, w, "a", "b") {
				if result, err := r.Wait(t.Context()); !errors.Is(err, batch.ErrOutcomeUnknown) {
					t.Errorf("%s: got %q, %v", name, result, err)
				}
			}
		})
	}
}

func TestNoItemIsDroppedOrRepeatedInSilence(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		callers, closeAt := anyCallers.Draw(t, "callers"), milliseconds(100).Draw(t, "close")
		c := writerConfig{
			Max: rapid.IntRange(1, 20).Draw(t, "max"), MaxPending: rapid.IntRange(0, 20).Draw(t, "pending"), Parallel: rapid.IntRange(0, 3).Draw(t, "parallel"),
		}
		rapid.SyncTest(t, func(t *rapid.T) {
			var written sync.Map
			var serial atomic.Int64
			c.Write = func(ctx context.Context, items []string) ([]string, error) {
				for _, item := range items {
					if _, again := written.LoadOrStore(item, true); again || len(items) > c.Max {
						t.Errorf("wrote %s in %q", item, items)
					}
				}
				return new(batches).write(ctx, items)
			}
			w, closed := writer(t, c), make(chan error)
			time.AfterFunc(closeAt, func() { closed <- w.Close(context.Background()) })
			var told sync.Map // whether each item's caller was told that it went out
			each(callers, func(ctx context.Context, c caller) {
				item := fmt.Sprint(c.ID, "#", serial.Add(1))
				switch result, err := w.Write(ctx, item); {
				case err == nil && result != "saved "+item, errors.Is(err, errBad) && !strings.HasPrefix(item, "bad"):
					t.Errorf("%s got %q, %v", item, result, err)
				default:
					told.Store(item, err == nil || errors.Is(err, errBad) || errors.Is(err, batch.ErrOutcomeUnknown))
				}
			})
			<-closed
			for item, sent := range told.Range {
				if _, found := written.Load(item); found != sent {
					t.Errorf("%s: written is %v, but its caller was told %v", item, found, sent)
				}
			}
		})
	})
}
