module github.com/ration/ration

go 1.26.0
