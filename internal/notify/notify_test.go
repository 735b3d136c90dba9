package notify_test

import (
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"berth/internal/notify"
)

func TestWebhook(t *testing.T) {
	posted := make(chan string, 1)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch r.URL.Path {
		case "/secret/refuses":
			http.Error(w, "no", http.StatusForbidden)
		case "/secret/moved":
			http.Redirect(w, r, "/login", http.StatusFound)
		default:
			body, _ := io.ReadAll(r.Body)
			posted <- r.Method + " " + r.Header.Get("Content-Type") + " " + string(body)
		}
	}))
	send := func(path string) error {
		return notify.Target(server.URL+path).Send(t.Context(), nil, notify.News{Text: `it's "done"`, State: "succeeded"})
	}
	if err := send("/secret"); err != nil {
		t.Fatal(err)
	}
	if got, want := <-posted, `POST application/json {"text":"it's \"done\"","state":"succeeded","exit_code":0}`; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
	faults := map[string]error{"answered 403": send("/secret/refuses"), "answered 302": send("/secret/moved")}
	server.Close()
	faults["cannot reach"] = send("/secret")
	for want, err := range faults {
		if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "secret") {
			t.Errorf("got %v, want %q and no secret", err, want)
		}
	}
}
