package dashboard_test

import (
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"

	"github.com/ration/ration"
	"github.com/ration/ration/telemetry/dashboard"
)

func Example() {
	t, err := ration.New(ration.Config{})
	if err != nil {
		log.Fatal(err)
	}
	defer t.Close()

	mux := http.NewServeMux()
	board := dashboard.New(t, dashboard.Config{}) // with a Store, daily totals outlast the process
	defer board.Close()
	mux.Handle("GET /debug/ration", board)

	page := httptest.NewRecorder()
	mux.ServeHTTP(page, httptest.NewRequest(http.MethodGet, "/debug/ration", nil))
	fmt.Println(page.Header().Get("Content-Type"))
	// Output: text/html; charset=utf-8
}
