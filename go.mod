module github.com/ration/ration

go 1.26.0

require (
	github.com/alecthomas/kong v1.17.0
	github.com/tidwall/gjson v1.21.3
	github.com/vektah/gqlparser/v2 v2.5.67
	go.uber.org/goleak v1.3.0
	golang.org/x/sync v0.25.0
	golang.org/x/text v0.45.0
	pgregory.net/rapid v1.3.0
)

require (
	github.com/tidwall/match v1.2.0 // indirect
	github.com/tidwall/pretty v1.3.1 // indirect
)
