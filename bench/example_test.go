package bench_test

import (
	"context"
	"log"
	"os"

	"github.com/ration/ration/bench"
)

func ExampleRun() {
	err := bench.Run(context.Background(), bench.Config{Text: os.Stdout, Progress: os.Stderr})
	if err != nil {
		log.Fatal(err)
	}
}
