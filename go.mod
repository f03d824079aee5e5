module github.com/ration/ration

go 1.26.0

require (
	github.com/alecthomas/kong v1.17.0
	github.com/tidwall/gjson v1.21.3
)

require (
	github.com/tidwall/match v1.2.0 // indirect
	github.com/tidwall/pretty v1.3.1 // indirect
	go.uber.org/goleak v1.3.0 // indirect
	pgregory.net/rapid v1.3.0 // indirect
)
