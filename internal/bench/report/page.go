package report

import (
	_ "embed"
	"html/template"
	"io"
)

//go:embed page.html
var page string

// WriteHTML writes one page of charts and tables that loads nothing.
func (r Report) WriteHTML(w io.Writer) error {
	layout, err := template.New("page").Parse(page)
	if err != nil {
		return err
	}
	data := struct {
		Verdict string
		Err     error
		Charts  []template.HTML
		Tables  []Table
	}{Verdict: r.verdict(), Err: r.Err(), Tables: r.tables()}
	for _, c := range []chart{quotaChart(), saversChart(), bytesChart()} {
		svg, err := c.svg(r.Workloads)
		if err != nil {
			return err
		}
		data.Charts = append(data.Charts, template.HTML(svg))
	}
	return layout.Execute(w, data)
}

// WriteSVG writes the chart of quota spent.
func (r Report) WriteSVG(w io.Writer) error {
	svg, err := quotaChart().svg(r.Workloads)
	if err == nil {
		_, err = w.Write(svg)
	}
	return err
}
