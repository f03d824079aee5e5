package main

import (
	"bytes"
	"context"
	"errors"
	"os"

	"github.com/alecthomas/kong"

	"github.com/ration/ration/bench"
)

type benchCmd struct {
	JSON bool   `help:"Print the figures as JSON in place of tables."`
	HTML string `placeholder:"FILE" help:"Also write one self-contained page of charts."`
}

func (c benchCmd) Run(ctx context.Context, k *kong.Context) error {
	var page bytes.Buffer
	config := bench.Config{Text: k.Stdout, Progress: k.Stderr}
	if c.JSON {
		config.Text, config.JSON = nil, k.Stdout
	}
	if c.HTML != "" {
		config.HTML = &page
	}
	err := bench.Run(ctx, config)
	if page.Len() > 0 {
		err = errors.Join(err, os.WriteFile(c.HTML, page.Bytes(), 0o666))
	}
	return err
}
