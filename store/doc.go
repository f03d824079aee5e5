// Package store has no code. Its packages file and redis hold state that outlives
// or spans processes, and its tests are the contract that both keep, as the
// default store, memory, does.
package store
