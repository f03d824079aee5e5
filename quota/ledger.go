package quota

import (
	"context"

	"github.com/ration/ration/internal/ledger"
)

// A Ledger keeps the counts that admission rests on: configured and learned
// limits, calls in flight and pauses. Transports that share a Ledger share
// their quota. Packages store/file and store/redis have Ledgers that span
// processes; its arguments are a matter between them and this package.
//
// Both methods are atomic, safe for concurrent use, and never wait for quota.
type Ledger interface {
	// Take admits a call on all of its meters, or on none and says how long to
	// wait. An error fails the call.
	Take(ctx context.Context, claim ledger.Claim) (ledger.Grant, error)
	// Settle records what an admitted call spent and what its reply said. After
	// an error the call counts as having spent what was claimed.
	Settle(ctx context.Context, settlement ledger.Settlement) error
}
